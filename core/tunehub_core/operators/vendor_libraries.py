"""Which operators Relay gives to a library that the target's `-libs` names.

Any record beats a library, as the library has none. Workers do not time libraries, so such an
operator must have no record in a log for that target.
"""

from collections.abc import Callable

from tunehub_core.operators import BatchMatmul, Conv2d, Dense, TemplateCall, Tunable
from tunehub_core.operators.backends import backend_of
from tunehub_core.operators.base import BYTES
from tunehub_core.targets import Target


def _is(operator: Tunable, *names: str) -> bool:
    """Whether it is one of these operators, by shape or as a plain template."""
    if isinstance(operator, TemplateCall):
        return str(operator.key[0]).startswith(names)
    return operator.op in names


def _dense_of(operator: Tunable, *dtypes: str) -> bool:
    if isinstance(operator, Dense):
        return operator.dtype in dtypes and operator.dtype == operator.out_dtype
    return _is(operator, "matmul")


def _cblas(operator: Tunable) -> bool:
    return _dense_of(operator, "float32", "float64") or isinstance(operator, BatchMatmul)


def _mkl(operator: Tunable) -> bool:
    if isinstance(operator, Dense) and operator.dtype == "uint8":
        return (operator.weight_dtype, operator.out_dtype) == ("int8", "int32")
    return _cblas(operator)


def _dnnl(operator: Tunable) -> bool:
    if isinstance(operator, Conv2d):
        return operator.groups == 1 and operator.dtype != "uint8"
    return _dense_of(operator, "float32")


def _products(operator: Tunable) -> bool:
    return _is(operator, "dense", "batch_matmul", "matmul")


def _evenly_padded(conv: Conv2d) -> bool:
    return conv.padding[:2] == conv.padding[2:]


def _cudnn(operator: Tunable) -> bool:
    if isinstance(operator, Conv2d):
        depthwise = 1 < operator.groups == operator.input[1] and operator.layout == "NCHW"
        return _evenly_padded(operator) and not depthwise and operator.dtype not in BYTES
    return _is(operator, "conv2d_transpose", "conv3d") and not _is(operator, "conv3d_transpose")


def _miopen(conv: Tunable) -> bool:
    return (
        isinstance(conv, Conv2d)
        and (conv.groups, conv.layout) == (1, "NCHW")
        and _evenly_padded(conv)
    )


def _nnpack(conv: Tunable) -> bool:
    return (
        isinstance(conv, Conv2d)
        and (conv.groups, conv.weight[2:], conv.padding) == (1, (3, 3), (1, 1, 1, 1))
        and conv.stride == conv.dilation == (1, 1)
        and "float" in conv.dtype
    )


# By the back end, or the kind of GPU, and the word in -libs.
_LIBRARIES: dict[tuple[str, str], tuple[str, Callable[[Tunable], bool]]] = {
    ("x86", "cblas"): ("CBLAS", _cblas),
    ("x86", "mkl"): ("MKL", _mkl),
    ("x86", "dnnl"): ("oneDNN", _dnnl),
    ("arm_cpu", "cblas"): ("CBLAS", lambda operator: isinstance(operator, BatchMatmul)),
    ("arm_cpu", "mkl"): ("MKL", lambda operator: isinstance(operator, BatchMatmul)),
    ("arm_cpu", "nnpack"): ("NNPACK", _nnpack),
    ("cuda", "cudnn"): ("cuDNN", _cudnn),
    ("cuda", "cublas"): ("cuBLAS", _products),
    ("rocm", "miopen"): ("MIOpen", _miopen),
    ("rocm", "rocblas"): ("rocBLAS", lambda operator: _is(operator, "dense", "batch_matmul")),
}


def kept_by_library(operator: Tunable, target: Target | None) -> str | None:
    """Why the operator is left to a library on this target, or None if it is not."""
    if target is None:
        return None
    backend = backend_of(target) if target.kind == "llvm" else target.kind
    for word in (target.get("libs") or "").split(","):
        if (library := _LIBRARIES.get((backend, word))) and library[1](operator):
            return (
                f"{library[0]} keeps this operator, as the target has -libs={word}. A record "
                "would displace the library however slow it is, and TuneHub does not time "
                "libraries. To try TVM's own kernel, tune and build without that option."
            )
    return None
