from typing import get_args

import pytest

from tunehub_core.engines import ENGINES, engine_named
from tunehub_core.errors import InputError
from tunehub_core.trials import Engine
from tunehub_server.exports.by_engine import EXPORTS


def test_every_engine_that_a_request_can_name_has_a_descriptor_and_an_export():
    assert set(get_args(Engine)) == set(ENGINES) == set(EXPORTS)


def test_an_unknown_engine_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"no engine 'ansor'\. Choose one of autotvm, meta"):
        engine_named("ansor")
