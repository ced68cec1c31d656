"""Builds one config of one sketch."""

from __future__ import annotations

from typing import Any

import tvm

from tunehub_engines import linking, programs
from tunehub_engines.metaschedule import functions, sketches
from tunehub_engines.protocol import Json, Program

FUNCTION = "kernel"


def export(module: Any, target: Any, path: str) -> None:
    """Compile a module of one scheduled function."""
    function = module["main"].with_attr("global_symbol", FUNCTION)
    with target, tvm.transform.PassContext(opt_level=3):
        linking.export(tvm.tirx.build(function, target=target), path)


def program_of(operator: Json, module: Any, target: Any, path: str) -> Program:
    export(module, target, path)
    factors = [0, 1] if programs.has_reference(operator) else []
    return programs.of_function(path, FUNCTION, functions.signature(module), factors)


def build(operator: Json, key: Json, config: Json, target: str, path: str) -> Program:
    space = sketches.design_space(operator, target)
    return program_of(operator, space.applied(key[0], config), space.target, path)
