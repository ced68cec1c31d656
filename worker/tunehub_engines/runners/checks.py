"""Runs a program to see what it writes: the right outputs, and nothing else."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from tunehub_engines import reference
from tunehub_engines.programs import Example
from tunehub_engines.protocol import Checked, Program, Refusal, Tensor, bytes_of
from tunehub_engines.reference import Array
from tunehub_engines.runners import Runner

_ZONE_BYTES = 64 * 1024
# Relay's name for a reshape, which it does by sharing memory.
RESHAPE = "__nop"


def _filled(shape: Any, dtype: str, byte: int) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.full(size, byte, "uint8").view(dtype).reshape(shape)


class _Guarded:
    """A tensor with guard zones on both sides, which show writes that a right answer would hide.

    With no `values` it is poisoned: NaN, or all bits set. A runner with no offsets gives it only
    the zone past its end.
    """

    def __init__(self, runner: Runner, tensor: Tensor, values: Array | None) -> None:
        self._shape, self._dtype = tensor["shape"], tensor["dtype"]
        self._start, self._input = _ZONE_BYTES if runner.has_offsets else 0, None
        # Large finite values: one that is read spoils the result, and one that is added to changes.
        count = _ZONE_BYTES // np.dtype(self._dtype).itemsize
        guard = np.random.default_rng().uniform(64, 127, count).astype(self._dtype).view("uint8")
        data = np.full(self._start + bytes_of(tensor) + _ZONE_BYTES, 0xFF, "uint8")
        data[: self._start] = guard[: self._start]
        data[-_ZONE_BYTES:] = self._guard = guard
        if values is not None:
            self._input = np.ascontiguousarray(values, self._dtype).reshape(-1).view("uint8")
            data[self._start : -_ZONE_BYTES] = self._input
        self.whole, self.tensor = runner.upload_with_view(
            data, self._start, self._shape, self._dtype
        )

    def read(self, after: Array) -> Array:
        """Its values, from a copy of the whole. Refuses a program that wrote where it must not."""
        shape = "x".join(map(str, self._shape))
        for place, zone in (("before", after[: self._start]), ("past", after[-_ZONE_BYTES:])):
            if count := np.count_nonzero(zone != self._guard[: zone.size]):
                raise Refusal(f"it writes out of bounds: {count} bytes {place} a {shape} buffer")
        body = after[self._start : -_ZONE_BYTES]
        if self._input is not None and not np.array_equal(body, self._input):
            raise Refusal(f"it writes to its {shape} input")
        return body.view(self._dtype).reshape(self._shape)


def _example(program: Program) -> Example:
    """With the program's constants among its inputs."""
    assert program["example"]
    example = Example.load(program["example"])
    if program["constants"]:
        example.inputs.update(np.load(program["constants"]))
    return example


def _execute(runner: Runner, program: Program, arrays: list[Any]) -> float:
    """Run it step by step, so that every buffer between the steps is one of ours.

    Gives the seconds of its timed steps.
    """
    module, seconds = runner.load(program["library"]), 0.0
    names = {step["function"] for step in program["steps"]} - {RESHAPE}
    functions = {name: module[name] for name in names}
    for step in program["steps"]:
        *inputs, output = (arrays[number] for number in step["tensors"])
        if step["function"] == RESHAPE:
            output.copyfrom(runner.download(inputs[0]).reshape(output.shape))
            continue
        function, start = functions[step["function"]], time.perf_counter()
        function(*inputs, output)
        runner.device.sync()
        seconds += time.perf_counter() - start if step["timed"] else 0
    return seconds


def _upload(runner: Runner, program: Program, inputs: dict[str, Array]) -> list[Any]:
    """Its tensors, with zeros where there is no input."""
    arrays = []
    for tensor in program["tensors"]:
        values = inputs.get(tensor["name"], np.zeros(tensor["shape"], tensor["dtype"]))
        arrays.append(runner.upload(values.reshape(tensor["shape"]).astype(tensor["dtype"])))
    return arrays


def run(runner: Runner, program: Program) -> None:
    """With no guard zones, which a sanitizer would take for part of the buffers."""
    _execute(runner, program, _upload(runner, program, _example(program).inputs))


def prove(runner: Runner, program: Program) -> None:
    function = runner.load(program["library"])[program["steps"][0]["function"]]
    require_output(runner, function, _upload(runner, program, {}), factors=[])


def check(runner: Runner, program: Program) -> Checked:
    example, tensors = _example(program), program["tensors"]
    buffers = [_Guarded(runner, tensor, example.inputs.get(tensor["name"])) for tensor in tensors]
    seconds = _execute(runner, program, [buffer.tensor for buffer in buffers])
    copies = runner.download_each([buffer.whole for buffer in buffers])
    for buffer in buffers[: -len(example.outputs)]:
        buffer.read(next(copies))
    outputs = [buffer.read(next(copies)) for buffer in buffers[-len(example.outputs) :]]
    allowed = reference.tolerance([tensor["dtype"] for tensor in tensors], example.summed)
    for found, wanted in zip(outputs, example.outputs):
        if not np.isfinite(wanted).all():
            # A mask may hold infinities, which must then be in the same places.
            alike = ~np.isfinite(wanted) & ((found == wanted) | np.isnan(found) & np.isnan(wanted))
            found, wanted = np.where(alike, 0, found), np.where(alike, 0, wanted)
        if wrong := reference.mismatch(found, wanted, allowed if found.dtype.kind == "f" else 0):
            raise Refusal(wrong)
    checks = [example.check, "memory"] if runner.has_offsets else [example.check]
    return Checked(checks=checks, seconds=seconds)


def require_output(runner: Runner, function: Any, arguments: list[Any], factors: list[int]) -> None:
    """Refuse a function whose launch the driver dropped in silence, and which so looks very fast.

    It must overwrite its output. Where it launches several kernels, as winograd does, the last can
    do that from stale data, so the output must also change with each factor.
    """

    def filled(like: Any, byte: int) -> Any:
        return runner.upload(_filled(like.shape, str(like.dtype), byte))

    def output_for(inputs: list[Any], byte: int) -> Array:
        function(*inputs, output := filled(arguments[-1], byte))
        return runner.download(output).reshape(-1).view("uint8")

    inputs = arguments[:-1]
    usual = output_for(inputs, 0xA5)
    # A byte can be written with the value that it had, but not twice with two values.
    if np.mean(usual == 0xA5) > 0.5 and np.mean(output_for(inputs, 0x5A) == 0x5A) > 0.5:
        raise Refusal("it did not write its output, so the kernel did not run")
    for factor in factors:
        changed = [filled(array, 0) if n == factor else array for n, array in enumerate(inputs)]
        follows = not np.array_equal(output_for(changed, 0xA5), usual)
        # Stale data can change from run to run as well, and then it does not change back.
        if not follows or not np.array_equal(output_for(inputs, 0xA5), usual):
            raise Refusal("its output does not change with its input, so a kernel did not run")
