"""Puts pure calls into dataflow blocks, which is where the other passes work."""

from __future__ import annotations

from tvm import relax

from ..build import Build
from ..rewriting import Module, tidy


def to_dataflow(module: Module, build: Build) -> Module:
    return tidy(relax.transform.ConvertToDataflow(min_size=1)(module))
