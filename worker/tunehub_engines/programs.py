"""Makes programs, and keeps the examples that they are checked with."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import numpy as np

from tunehub_engines import reference
from tunehub_engines.once import made_once
from tunehub_engines.protocol import Json, Program, Step, Tensor
from tunehub_engines.reference import Array


def has_reference(operator: Json) -> bool:
    """False for a template call and a model's kernel, of which only TVM knows what they compute."""
    return operator["op"] not in ("template", "kernel")


def of_steps(library: str, tensors: list[Tensor], steps: list[Step]) -> Program:
    return Program(library=library, tensors=tensors, steps=steps, example=None, constants=None)


def of_function(library: str, function: str, signature: Json, factors: list[int]) -> Program:
    """One call, whose tensors are named for their positions."""
    tensors = [Tensor(name=str(n), shape=s, dtype=d) for n, (s, d) in enumerate(signature)]
    step = Step(function=function, tensors=list(range(len(tensors))), timed=True, factors=factors)
    return of_steps(library, tensors, [step])


@dataclass
class Example:
    """Random inputs by their tensors' names, and the outputs that they must give."""

    inputs: dict[str, Array]
    outputs: list[Array]
    summed: int
    """How many products make one output, at most."""
    check: str
    """`reference` if NumPy gave the outputs, `schedule` if TVM's unscheduled formula did."""

    @classmethod
    def from_reference(cls, operator: Json, fused: bool) -> Example:
        inputs = reference.random_inputs(operator)
        if not fused:
            del inputs["bias"]
        output = reference.expected_output(operator, inputs)
        return cls(inputs, [output], reference.terms(operator), "reference")

    @classmethod
    def from_formula(cls, inputs: list[Array], outputs: list[Array]) -> Example:
        summed = max((values.size for values in inputs), default=1)
        return cls({str(n): v for n, v in enumerate(inputs)}, outputs, summed, "schedule")

    @classmethod
    def load(cls, path: str) -> Example:
        with np.load(path) as file:
            inputs = {name[3:]: file[name] for name in file if name.startswith("in_")}
            outputs = [file[name] for name in file if name.startswith("arr_")]
            return cls(inputs, outputs, int(file["summed"]), str(file["check"]))


def shared_example(library: str, fused: bool, make: Callable[[], Example]) -> str:
    """The file of the example for the libraries in this one's folder. The first build makes it."""

    def save(path: Path) -> None:
        example = make()
        inputs = {f"in_{name}": values for name, values in example.inputs.items()}
        np.savez(path, *example.outputs, summed=example.summed, check=example.check, **inputs)

    return str(made_once(Path(library).with_name("fused.npz" if fused else "bare.npz"), save))
