"""Reads [target, key] pairs as JSON, and prints each one's template and hardware, or null.

An operator can stand in place of a key, and then has `all` its templates.
"""

import json
import sys
from typing import Any

import tvm
from tvm.target.codegen import target_has_features

from tunehub_engines.autotvm import planning

# What a device of each kind allows, as a log seldom says.
_SHARED_BYTES = {"cuda": 49152, "rocm": 65536, "opencl": 32768}
_THREADS, _CUDA_THREADS_Z = 1024, 64


def _hardware(target: Any) -> dict[str, Any]:
    kind = target.kind.name
    if kind != "llvm":
        limits = {"max_threads_per_block": _THREADS}
        limits["max_shared_memory_per_block"] = _SHARED_BYTES[kind]
        limits["max_thread_z"] = _CUDA_THREADS_Z if kind == "cuda" else _THREADS
        return {"limits": limits, "warp": 64 if kind == "rocm" else 32}
    if "arm_cpu" in target.keys:
        return {"vector_bytes": 16, "vector_registers": 32}
    if target_has_features("avx512f", target):
        return {"vector_bytes": 64, "vector_registers": 32}
    return {"vector_bytes": 32 if target_has_features("avx", target) else 16}


def _describe(target: str, subject: Any) -> dict[str, Any] | None:
    operator = {"op": "template", "key": subject} if isinstance(subject, list) else subject
    try:
        found = planning.plan(operator, target)["templates"]
        return {
            "template": found[0],
            "all": found,
            "hardware": _hardware(tvm.target.Target(target)),
        }
    except Exception:  # Another version's template, or one that its authors had changed.
        return None


if __name__ == "__main__":
    print(json.dumps([_describe(*pair) for pair in json.load(sys.stdin)]))
