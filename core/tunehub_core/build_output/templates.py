"""From a key to the operator that it computes, or to why it cannot be tuned, and back again."""

import re
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from tunehub_core.build_output.legacy import as_later_key, is_legacy
from tunehub_core.build_output.rewritten_keys import original_key
from tunehub_core.build_output.spelling import respell
from tunehub_core.errors import InputError, describe_invalid
from tunehub_core.operators import REGISTRY, DType, Operator, TemplateCall
from tunehub_core.operators.backends import backend_of, fits
from tunehub_core.operators.keys import check_key, tensors_of
from tunehub_core.targets import Target

# TVM names its templates OPERATOR_VARIANT.BACKEND. The worker reports one that only looks so.
_BUILT_IN = re.compile(
    r"(?:(?:group_|depthwise_|deformable_|bitserial_)?(?:conv\d|dense)|(?:batch_)?matmul|correlation"
    r"|scatter)\w*\.(?:x86|cuda|gpu|rocm|arm_cpu|mali|bifrost|intel_graphics|image2d)(?:\.sme)?"
)
_VENDOR = re.compile(r"_(cudnn|cublas|cblas|mkldnn|mkl|dnnl|miopen|rocblas|nnpack)[._]")
_NAME = re.compile(r"[\w./:+\-]+")
_SYMBOL = re.compile(r"\?|-1|\{.*\}|[A-Za-z_][\w.:*+\-]*")

_RECOPY = "Copy it again from the build's output."
_OPERATOR: TypeAdapter[Operator] = TypeAdapter(Operator)


def _check_tunable(key: list[Any]) -> None:
    if not key or not isinstance(key[0], str) or not _NAME.fullmatch(key[0]):
        raise InputError(f"This workload is damaged: it names no template. {_RECOPY}")
    name = key[0][:100]
    if not _BUILT_IN.fullmatch(name):
        raise InputError(
            f"{name} is not one of TVM's own templates, so a worker does not have its code. "
            "Tune it with autotvm in the program that defines it."
        )
    if vendor := _VENDOR.search(name):
        raise InputError(
            f"{name} calls the vendor library {vendor[1]}, which leaves nothing to tune. "
            "Ignore the warning, or build without -libs to use TVM's own kernels."
        )
    for argument in key[1:]:
        match argument:
            case ["TENSOR", list(shape), _] if any(_SYMBOL.fullmatch(str(n)) for n in shape):
                raise InputError(
                    f"{name} has a dynamic shape, and AutoTVM tunes only fixed ones. "
                    "Give every input of the model a fixed size, and build it again."
                )


def _plain_operator(key: list[Any]) -> dict[str, Any] | None:
    """The operator whose Relay form leads to the key. Without one, it is a TemplateCall."""
    match key:
        case [name, ["TENSOR", data, dtype], ["TENSOR", weight, weight_dtype], *rest]:
            op = next((op for op in REGISTRY if re.fullmatch(REGISTRY[op].templates, name)), None)
        case _:
            return None
    fields = REGISTRY[op].read_key(name, [data, weight], rest) if op else None
    if fields is None:
        return None
    dtypes = [dtype, weight_dtype, fields["out_dtype"]]
    if not re.fullmatch(r"(?:u?int|b?float)\d\d?", str(dtypes[2])):
        raise ValueError(f"{dtypes[2]!r:.60} is not a dtype")
    if any(d not in get_args(DType) for d in dtypes) or len({"int" in d for d in dtypes}) > 1:
        return None
    return dict(fields, op=op, input=data, weight=weight, dtype=dtype, weight_dtype=weight_dtype)


def operator_of(key: list[Any]) -> Operator:
    """What to tune for a key from any TVM version. InputError says why if it cannot be tuned."""
    key = original_key(respell(as_later_key(key) if is_legacy(key) else key))
    _check_tunable(key)
    try:
        if not tensors_of(check_key(key)):
            raise ValueError("it has no tensors")
        return _OPERATOR.validate_python(_plain_operator(key) or {"op": "template", "key": key})
    except ValidationError as error:
        problems = ({**problem, "loc": problem["loc"][1:]} for problem in error.errors())
        raise InputError(f"{key[0]} cannot be tuned: {describe_invalid(problems)}.") from None
    except ValueError as error:
        raise InputError(f"This {key[0]:.100} workload is damaged: {error}. {_RECOPY}") from None


def default_key(operator: Operator, target: Target) -> list[Any] | None:
    """The key that TVM 0.19 usually warns for; None if no template is known for the operator.

    This is for showing and for translating. What gets tuned is decided by asking Relay itself.
    """
    if isinstance(operator, TemplateCall):
        return list(operator.key) if fits(operator.key[0], target) else None
    unknown = backend_of(target) in ("intel_graphics", "adreno")
    return None if unknown else operator.default_key(target)
