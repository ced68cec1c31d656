"""Mends TVM 0.19's code for ROCm, so that a user's build has the kernels that a worker verified."""

from __future__ import annotations

import contextlib
import tempfile
from typing import Any

import tvm
from tvm import tir

_BUILD, _LIBRARIES = "target.build.rocm", "tvm_callback_rocm_bitcode_path"

# TVM emits a bare barrier, which orders no memory: on gfx90a a thread can pass it while its stores
# to shared memory are under way. This is HIP's `__syncthreads`. TIR has no fence, so it is linked
# in as a device library.
_FENCED_BARRIER = """
declare void @llvm.amdgcn.s.barrier()

define linkonce_odr i32 @tunehub_barrier() alwaysinline convergent nounwind {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret i32 0
}
"""


def has_wavefronts_of_32(arch: str) -> bool:
    """LLVM compiles for those from gfx1010 on."""
    return len(arch) > len("gfx906")


def _with_true_warp_size(target: Any) -> Any:
    """TVM assumes wavefronts of 64, and on those of 32 its sums across threads are wrong."""
    if target is None or target.kind.name != "rocm" or target.thread_warp_size == 32:
        return target
    if not has_wavefronts_of_32(target.mcpu) or "+wavefrontsize64" in target.mattr:
        return target
    return tvm.target.Target({**target.export(), "thread_warp_size": 32})


def _fence_barriers(body: Any) -> Any:
    def fence(statement: Any) -> Any:
        call = statement.value
        is_sync = isinstance(call, tir.Call) and call.op == tvm.ir.Op.get("tir.tvm_storage_sync")
        if not is_sync or call.args[0].value != "shared":
            return None
        return tir.Evaluate(tir.call_extern("int32", "tunehub_barrier"))

    return tir.stmt_functor.ir_transform(body, None, fence, ["tir.Evaluate"])


def _align_shared_buffers(body: Any) -> Any:
    """TVM leaves the alignment 0 unless a buffer's length is a multiple of 4, and LLVM aborts."""

    def align(allocation: Any) -> Any:
        if not allocation.buffer_var.type_annotation.storage_scope.startswith("shared"):
            return None
        return tir.AttrStmt(allocation.buffer_var, "storage_alignment", tir.const(16), allocation)

    return tir.stmt_functor.ir_transform(body, None, align, ["tir.Allocate"])


def _read_thread_indices_first(body: Any) -> Any:
    """TVM reads a thread's index where it is first bound, and uses that value ever after.

    Dense's double buffering binds one in a loop and again after it, which gives invalid IR.
    """
    bindings = {}

    def note(node: Any) -> None:
        if isinstance(node, tir.AttrStmt) and node.attr_key == "thread_extent":
            bindings[node.node.var] = node

    tir.stmt_functor.post_order_visit(body, note)
    for binding in bindings.values():
        body = tir.AttrStmt(binding.node, "thread_extent", binding.value, body)
    return body


def _mended(kernel: Any) -> Any:
    body = _fence_barriers(_align_shared_buffers(kernel.body))
    return kernel.with_body(_read_thread_indices_first(body))


def _replace(undo: contextlib.ExitStack, name: str, function: Any) -> None:
    undo.callback(tvm.register_func, name, tvm.get_global_func(name), override=True)
    tvm.register_func(name, function, override=True)


def install() -> contextlib.ExitStack:
    """Mend each ROCm build of this process, until the stack that this gives is closed."""
    undo, targets = contextlib.ExitStack(), tvm.target.Target
    generate = tvm.get_global_func(_BUILD, allow_missing=True)
    if generate is None or not hasattr(targets, "canon_target"):
        return undo  # This TVM has no ROCm, or is far older than the worker's.
    canon, enter, leave = targets.canon_target, targets.__enter__, targets.__exit__

    def build(module: Any, target: Any) -> Any:
        kernels = {name: _mended(kernel) for name, kernel in module.functions.items()}
        libraries = tvm.get_global_func(_LIBRARIES)
        with tempfile.NamedTemporaryFile("w", suffix=".ll") as file, contextlib.ExitStack() as done:
            print(_FENCED_BARRIER, file=file, flush=True)
            _replace(done, _LIBRARIES, lambda: tvm.runtime.convert([*libraries(), file.name]))
            return generate(tvm.IRModule(kernels, attrs=module.attrs), target)

    _replace(undo, _BUILD, build)
    # A target reaches TVM through `canon_target` in every build, and through `with` in a schedule.
    methods = {
        "canon_target": staticmethod(lambda target: _with_true_warp_size(canon(target))),
        "__enter__": lambda target: enter(_with_true_warp_size(target)),
        "__exit__": lambda _, *error: leave(targets.current(), *error),
    }
    for name, method in methods.items():
        undo.callback(setattr, targets, name, vars(targets)[name])
        setattr(targets, name, method)
    return undo
