"""Keys from TVM 0.6 and before, which name an operator and leave the template to the target."""

from typing import Any

from tunehub_core.errors import InputError

_OPERATORS = ("conv2d", "depthwise_conv2d", "group_conv2d", "deformable_conv2d", "bitserial_")


def _is_flat_tensor(value: Any) -> bool:
    match value:
        case [first, *_, str()] if first != "TENSOR":
            return True
    return False


def is_legacy(key: list[Any]) -> bool:
    match key:
        case [str(name), data, weight, *_] if "." not in name:
            known = name in ("dense", "batch_matmul") or name.startswith(_OPERATORS)
            return known and _is_flat_tensor(data) and _is_flat_tensor(weight)
    return False


def with_tensors(key: list[Any]) -> list[Any]:
    """The key with `(1, 8, 'float32')` written as `('TENSOR', (1, 8), 'float32')`."""
    return [["TENSOR", a[:-1], a[-1]] if _is_flat_tensor(a) else a for a in key]


def as_later_key(key: list[Any]) -> list[Any]:
    """A later key for the same computation. Its template need not suit the user's target."""
    name, data, weight, *rest = with_tensors(key)
    # These versions print 0 for None, and before 0.5 a convolution has no dilation.
    if name in ("conv2d", "depthwise_conv2d_nchw") and rest[2:] and isinstance(rest[2], str):
        rest.insert(2, 1)
    if name.endswith("conv2d_NCHWc") and len(rest) == 5:
        rest.insert(2, 1)
    template = None
    match name, rest:
        case "conv2d", [*window, str(layout), out_dtype] if len(window) == 3:
            rest = [*window, out_dtype or data[2]]
            template = {
                "NCHW": "conv2d_nchw.cuda",
                "NHWC": "conv2d_nhwc.gpu",
                "HWCN": "conv2d_hwcn.cuda",
            }.get(layout)
            if layout == "NCHW4c":
                template, rest = "conv2d_NCHWc_int8.cuda", [*window, layout, out_dtype]
        case "conv2d_winograd_without_weight_transform", [*window, "NCHW", out_dtype, _]:
            template = "conv2d_nchw_winograd_without_weight_transform.cuda"
            rest = [*[*window, 1][:3], out_dtype]
        case "conv2d_NCHWc" | "conv2d_NCHWc_int8" | "depthwise_conv2d_NCHWc", _:
            template = f"{name}.x86"
        case "depthwise_conv2d_nchw" | "group_conv2d_nchw", [*others, out_dtype]:
            template, rest = f"{name}.cuda", [*others, out_dtype or data[2]]
        case "conv2d_transpose_nchw" | "deformable_conv2d_nchw" | "batch_matmul", _:
            template = f"{name}.cuda"
        case "dense", _:
            # Relay now adds the bias in an operator of its own.
            template, rest = "dense_pack.x86", [None, *rest[1:]]
    if template is None:
        raise InputError(
            f"This {name} workload is from TVM 0.6 or before, and has no counterpart in 0.19. "
            "Build the model with a later TVM, and send that output."
        )
    return [template, data, weight, *rest]
