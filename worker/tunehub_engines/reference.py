"""What each operator must compute, in NumPy and in 64 bits. No TVM template is involved."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunehub_engines.operators import forms_of
from tunehub_engines.protocol import Json

Array = Any

# The verified operator is followed by a bias and an activation that hides no value.
LEAK = 0.5
# Outputs are compared in pieces of so many, as each step of that makes a copy in float64.
_PIECE = 2**18


def clip_range(dtype: str) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return limits.min + 1, limits.max - 1


def random_values(random: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Array:
    """Integers span their type. A quarter are at its two ends, where a narrow sum overflows."""
    if "int" not in dtype:
        return (random.random(shape, np.float32) * 2 - 1).astype(dtype)
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)
    eighth = random.integers(0, 8, shape, np.uint8)
    values[eighth == 0], values[eighth == 1] = limits.min, limits.max
    return values


def harmless_values(random: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Array:
    """For a tensor whose role is unknown. Wide integers may be indices, so they are 0 or 1."""
    if "float" in dtype or dtype.endswith(("int8", "int16")):
        return np.asarray(random_values(random, shape, dtype))
    return np.asarray(random.integers(0, 2, shape).astype(dtype))


def terms(operator: Json) -> int:
    """How many products are summed into one output."""
    return forms_of(operator).terms


def random_inputs(operator: Json) -> dict[str, Array]:
    random = np.random.default_rng(0)
    weight = random_values(random, operator["weight"], operator["weight_dtype"])
    if "float" in operator["dtype"]:
        weight *= 3 / math.sqrt(terms(operator))  # so that outputs are about 1, whatever the size
    data = random_values(random, operator["input"], operator["dtype"])
    # Of the data's size, so that it does not drown the sums or make them overflow.
    bias = random_values(random, (forms_of(operator).units,), operator["dtype"])
    return {"data": data, "weight": weight, "bias": bias.astype(operator["out_dtype"])}


def expected_output(operator: Json, inputs: dict[str, Array]) -> Array:
    """The operator, then the bias and the activation. With no "bias", the operator alone."""
    forms, dtype, fused = forms_of(operator), operator["out_dtype"], "bias" in inputs
    # float64 is the faster, and exact for factors of up to 16 bits.
    wide = "int64" if "int32" in (operator["dtype"], operator["weight_dtype"]) else "float64"
    out = forms.numpy(inputs["data"].astype(wide), inputs["weight"].astype(wide))
    if fused:
        out += inputs["bias"].reshape(-1, *[1] * (out.ndim - 1 - forms.channel_axis))
    if "float" in dtype:
        if fused:
            np.multiply(out, LEAK, out=out, where=out < 0)
        # Rounding to float32 is far within the tolerance, and halves what the example takes.
        return out if dtype == "float64" else out.astype("float32", order="C")
    wrapped = out.astype("int64").astype(dtype)
    return np.clip(wrapped, *clip_range(dtype)) if fused else wrapped


def tolerance(dtypes: list[str], summed: int) -> float:
    """The largest error allowed in one output, as a share of the outputs' root mean square."""
    if "float16" in dtypes:
        # TVM also accumulates in float16, so the error grows with the length of the sum.
        return min(0.02 + 4 * 2**-10 * math.sqrt(summed), 0.4)
    if "float32" in dtypes:
        return 1e-3
    return 1e-9 if "float64" in dtypes else 0.0


def mismatch(actual: Array, expected: Array, allowed: float) -> str | None:
    """Say how the output is wrong, or None if it is right."""
    if actual.shape != expected.shape:
        return f"the output has shape {actual.shape}, not {expected.shape}"
    pieces = [slice(start, start + _PIECE) for start in range(0, expected.size, _PIECE)]
    found, wanted = actual.reshape(-1), expected.reshape(-1)
    squares = sum(np.square(wanted[piece], dtype="float64").sum() for piece in pieces)
    limit, wrong = allowed * math.sqrt(squares / max(wanted.size, 1)), np.empty(actual.shape, bool)
    for piece in pieces:
        error = np.abs(found[piece].astype("float64") - wanted[piece])
        wrong.reshape(-1)[piece] = ~(error <= limit)  # so that NaN is wrong
    if not wrong.any():
        return None
    first = tuple(int(n) for n in np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"{int(wrong.sum())} of {wrong.size} outputs are wrong: "
        f"at {first} it gives {actual[first]:.6g}, not {expected[first]:.6g}"
    )
