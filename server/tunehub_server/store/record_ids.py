"""A record's id, which is the same wherever a device has that config for that operator."""

import functools
import json

from tunehub_core.identity import digest
from tunehub_core.logs.competing_keys import operator_if_any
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


def _plain(knob: object) -> str:
    """One spelling of a knob's value. TVM works out a split's outer factor itself."""
    match knob:
        case [name, "sp", [_, *inner]]:
            return json.dumps([name, "sp", inner])
        case [name, kind, bool(flag)]:
            return json.dumps([name, kind, int(flag)])
    return json.dumps(knob)


def record_id(device: str, engine: str, operator_or_key: str, candidate: Candidate) -> str:
    knobs = sorted(map(_plain, candidate.config))  # TVM takes them by name
    # AutoTVM's templates change their names with TVM's version, and their knobs tell them apart.
    template = None if engine == "autotvm" and knobs else candidate.template
    return digest([device, engine, subject(operator_or_key), template, knobs])[:_ID_CHARACTERS]
