"""One-operator Relay functions."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import relay

from tunehub_engines import reference
from tunehub_engines.operators import forms_of
from tunehub_engines.protocol import Json


def _apply(operator: Json) -> Any:
    forms = forms_of(operator)
    data = relay.var("data", shape=operator["input"], dtype=operator["dtype"])
    weight = relay.var("weight", shape=forms.relay_weight_shape(), dtype=operator["weight_dtype"])
    return forms.relay(data, weight)


def bare(operator: Json) -> Any:
    return tvm.IRModule.from_expr(_apply(operator))


def fused(operator: Json) -> Any:
    """The operator as models have it, and as `reference.expected_output` computes it."""
    forms, dtype = forms_of(operator), operator["out_dtype"]
    bias = relay.var("bias", shape=(forms.units,), dtype=dtype)
    out = relay.nn.bias_add(_apply(operator), bias, forms.channel_axis)
    if "float" in dtype:
        return tvm.IRModule.from_expr(relay.nn.leaky_relu(out, reference.LEAK))
    return tvm.IRModule.from_expr(relay.clip(out, *reference.clip_range(dtype)))
