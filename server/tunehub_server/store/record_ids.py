"""A record's id, which is the same wherever a device has that config for that operator."""

import functools
import json

from tunehub_core.competing_keys import operator_if_any
from tunehub_core.identity import digest
from tunehub_core.trials import Candidate
from tunehub_server.store import tasks

_ID_CHARACTERS = 12


@functools.lru_cache(maxsize=2**16)
def subject(operator_or_key: str) -> str:
    """One spelling of what a record is for. An imported record may have only a key."""
    match json.loads(operator_or_key):
        case {"op": "template", "key": key} if operator := operator_if_any(key):
            return tasks.operator_json(operator)
    return operator_or_key


def record_id(device: str, engine: str, operator_or_key: str, candidate: Candidate) -> str:
    # TVM takes knobs by name, and works out a split's outer factor itself.
    knobs = {
        name: value[1:] if kind == "sp" else int(value) if isinstance(value, bool) else value
        for name, kind, value in candidate.config
    }
    # AutoTVM's templates change their names with TVM's version, and their knobs tell them apart.
    template = None if engine == "autotvm" and knobs else candidate.template
    return digest([device, engine, subject(operator_or_key), template, knobs])[:_ID_CHARACTERS]
