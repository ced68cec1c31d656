"""Builds one config of one sketch."""

from __future__ import annotations

from typing import Any

import tvm

from tunehub_engines import linking
from tunehub_engines.metaschedule import functions, sketches
from tunehub_engines.protocol import Json

FUNCTION = "kernel"


def program_of(module: Any, target: Any, path: str) -> Json:
    """Compile a module of one scheduled function."""
    function = module["main"].with_attr("global_symbol", FUNCTION)
    with target, tvm.transform.PassContext(opt_level=3):
        linking.export(tvm.tirx.build(function, target=target), path)
    call = {"function": FUNCTION, "arguments": functions.signature(module)}
    return {"library": path, "calls": [call]}


def build(operator: Json, key: Json, config: Json, target: str, limits: Json, path: str) -> Json:
    """Give the program. The target holds the device's limits, and the sketch is held to them."""
    space = sketches.design_space(operator, target)
    return program_of(space.applied(key[0], config), space.target, path)
