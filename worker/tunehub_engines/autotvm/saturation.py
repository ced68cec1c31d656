"""Where TVM 0.19 cannot multiply bytes rightly on x86.

Without VNNI it takes pmaddubsw, which adds two products in 16 bits and saturates. That is part of
the template, so every config has the fault, and so has an untuned build.
"""

from __future__ import annotations

from typing import Any

import tvm
from tvm.target.codegen import llvm_get_intrinsic_name, target_has_features

from tunehub_engines.protocol import Refusal

_SATURATING = ("pmadd.ub.sw", "pmaddubs.w")


def has_byte_kernels(target: Any) -> bool:
    """Whether Relay brings 8-bit products into the form that x86's instructions take."""
    return bool(target.kind.name == "llvm" and target_has_features("sse4.2", target))


def has_vnni(target: Any) -> bool:
    """TVM uses only the 512-bit form, even where a CPU has nothing but AVX-VNNI."""
    return bool(target_has_features("avx512vnni", target))


def _instructions(schedule: Any) -> set[str]:
    """LLVM's names for those that the template has put in by hand."""
    found = set()

    def visit(node: Any) -> None:
        if isinstance(node, tvm.tir.Call) and node.op.name == "tir.call_llvm_pure_intrin":
            found.add(str(llvm_get_intrinsic_name(int(node.args[0]))))

    for stage in schedule.stages:
        for attributes in stage.iter_var_attrs.values():
            if attributes.tensor_intrin is not None:
                tvm.tir.stmt_functor.post_order_visit(attributes.tensor_intrin.body, visit)
    return found


def require_exact(template: str, schedule: Any, target: Any) -> None:
    """Refuse a template of which no config can be right, before any is tried."""
    used = " ".join(_instructions(schedule)) if has_byte_kernels(target) else ""
    if any(name in used for name in _SATURATING):
        fault = "gives wrong results, tuned or not, as its instruction pmaddubsw saturates"
    elif "avx512.vpdpbusd" in used and not has_vnni(target):
        fault = "cannot be built, tuned or not"
    else:
        return
    raise Refusal(
        f"Without AVX-512 VNNI, TVM's {template} {fault}. Cast both factors to int16, which is "
        "exact: relay.cast(x, 'int16') in a build, or dtype=int16 in a layer. Or send the ONNX "
        "model, which TuneHub rewrites, or use --engine metaschedule."
    )
