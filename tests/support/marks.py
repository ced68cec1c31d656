import pytest


def slow(*cases):
    """Those cases of a parametrized test, left to `make test-all`. A tuple is several arguments."""
    return [
        pytest.param(*(case if type(case) is tuple else [case]), marks=pytest.mark.slow)
        for case in cases
    ]
