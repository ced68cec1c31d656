"""Target strings, checked against known options before TVM or a compiler sees them."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, cast

from tunehub_core import limits
from tunehub_core.errors import InputError
from tunehub_core.targets.tags import TAGS

DeviceKind = Literal["cpu", "cuda", "rocm", "opencl"]

_NAME = r"[A-Za-z0-9][\w.\-]*"
_NAMES = rf"{_NAME}(?:,{_NAME})*"
_NUMBER = r"-?\d{1,9}"
_FLAG = r"[01]"
_LEVEL = r"[0-3]"
_FEATURES = rf"[+-]{_NAME}(?:,[+-]{_NAME})*"

_COMMON = {"keys": _NAMES, "device": _NAME, "model": _NAME, "libs": _NAMES, "tag": r"[\w./\-]+"}
_GPU = dict.fromkeys(
    ["max_num_threads", "max_threads_per_block", "max_shared_memory_per_block", "thread_warp_size"],
    _NUMBER,
)
# TVM aborts on an Arm triple that LLVM does not know.
_TRIPLE = rf"(?:arm(?:v[5-8](?:a|l|m|hl|-a)?)?|aarch64|arm64)(?:-{_NAME})?|(?!arm|aarch64){_NAME}"
_LLVM = {"mcpu": _NAME, "mtriple": _TRIPLE, "mattr": _FEATURES}
_FAST_MATH = [
    f"fast-math{s}" for s in ("", "-nnan", "-ninf", "-nsz", "-arcp", "-contract", "-reassoc")
]
_OPTIONS = {
    "llvm": _COMMON
    | _LLVM
    | {"mfloat-abi": "soft|hard", "mabi": _NAME, "num-cores": _NUMBER, "opt-level": _LEVEL}
    | {"jit": "mcjit|orcjit"}
    | dict.fromkeys(_FAST_MATH, _FLAG),
    "cuda": _COMMON
    | _GPU
    | {"arch": r"sm_\d{2,3}[af]?", "registers_per_block": _NUMBER, "l2_cache_size_bytes": _NUMBER},
    "rocm": _COMMON | _GPU | _LLVM | {"mcpu": r"gfx[0-9a-f]{3,4}"},
    "opencl": _COMMON | _GPU | {"max_function_args": _NUMBER, "texture_spatial_limit": _NUMBER},
}
_DEFAULT_KEYS = {"llvm": "cpu", "cuda": "cuda,gpu", "rocm": "rocm,gpu", "opencl": "opencl,gpu"}

# The options that change which templates serve an operator, or what code comes out of them.
# The others describe the device, which the worker knows better, or how the module is packaged.
_CODE_OPTIONS = {"keys", "device", "arch", "mfloat-abi", "mabi", "opt-level", *_LLVM, *_FAST_MATH}

# TVM 0.19 rejects these, and none of them changes a kernel.
_RETIRED = {"link-params", "system-lib", "runtime", "executor", "unpacked-api", "interface-api"}
# These say where the host's code goes, or have TVM ask a device that the worker asks itself.
_NOT_OF_THE_KERNEL = {"host", "from_device", "target_device_type"}
# Options for LLVM can name files, so no worker gets them. CUDA's code follows -arch alone.
_DROPPED = {("llvm", "cl-opt"), ("cuda", "mcpu")}


@dataclass(frozen=True)
class Target:
    """A target that TVM 0.19 accepts. `str()` gives its one spelling."""

    kind: str
    options: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return " ".join([self.kind, *(f"-{name}={value}" for name, value in self.options)])

    @property
    def device_kind(self) -> DeviceKind:
        return cast(DeviceKind, "cpu" if self.kind == "llvm" else self.kind)

    def as_dictionary(self) -> dict[str, object]:
        """As the current TVM takes it."""

        def value(name: str, text: str) -> object:
            pattern = _OPTIONS[self.kind][name]
            if pattern in (_NAMES, _FEATURES):
                return text.split(",")
            return text if pattern not in (_NUMBER, _FLAG, _LEVEL) else int(text)

        return {"kind": self.kind, **{name: value(name, text) for name, text in self.options}}

    def get(self, name: str) -> str | None:
        return dict(self.options).get(name)

    def with_option(self, name: str, value: str) -> "Target":
        return Target(self.kind, tuple(sorted({**dict(self.options), name: value}.items())))

    def for_code(self) -> "Target":
        """Just the code-generation flags: targets that agree in these share their records."""
        idle = {("keys", _DEFAULT_KEYS[self.kind]), ("mtriple", "amdgcn-amd-amdhsa-hcc")}
        if device := self.get("device"):
            idle.add(("keys", f"{device},{_DEFAULT_KEYS[self.kind]}"))
        kept = (o for o in self.options if o[0] in _CODE_OPTIONS and o not in idle)
        return Target(self.kind, tuple(kept))


def _words_of_dictionary(text: str) -> list[str]:
    def spell(value: object) -> str:
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)

    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(
            'The target is not valid JSON. Write it as {"kind": "llvm", "mcpu": "znver3"}.'
        ) from None
    given.pop("host", None)
    kind = spell(given.pop("kind", ""))
    return [kind, *(f"-{name}={spell(value)}" for name, value in given.items() if value != "")]


def _words(text: str) -> list[str]:
    if text.lstrip().startswith("{"):
        return _words_of_dictionary(text)
    try:
        words = shlex.split(text) or [""]
    except ValueError:
        raise InputError("The target has a quote that is not closed. Copy it again.") from None
    return [*TAGS.get(words[0], words[0]).split(" "), *words[1:]]


def _joined(words: list[str]) -> Iterator[str]:
    """`-mcpu haswell` becomes `-mcpu=haswell`."""
    rest = words[::-1]
    while rest:
        word = rest.pop()
        if word.startswith("-") and "=" not in word and rest and not rest[-1].startswith("-"):
            word += f"={rest.pop()}"
        yield word


def _value(name: str, text: str) -> str:
    """In its one spelling."""
    if name in _FAST_MATH:
        return {"true": "1", "false": "0"}.get(text.lower(), text)
    if name == "model":
        return "-".join(text.split())
    if name == "mattr":
        # A feature with no sign aborts LLVM, where old versions took it as "+".
        return ",".join(f if f.startswith(("+", "-")) else f"+{f}" for f in text.split(","))
    if name == "libs":
        return text.replace("mkldnn", "dnnl")
    if name == "keys":
        return ",".join(key for key in text.split(",") if key != "tracing")
    return text


def parse_target(text: str) -> Target:
    """Read a target as any TVM from 0.4 on takes it, translating the flags that were retired."""
    if len(text) > limits.TARGET_CHARACTERS:
        raise InputError(f"The target is longer than {limits.TARGET_CHARACTERS} characters.")
    kind, *words = _words(text)
    if kind not in _OPTIONS:
        raise InputError(
            f"Unknown target {kind!r}. A target starts with {', '.join(_OPTIONS)}, as in "
            "'llvm -mcpu=skylake-avx512' or 'cuda -arch=sm_90', or is one of TVM's tags for them."
        )
    options = {}
    for word in _joined(words):
        name, equals, given = word.lstrip("-").partition("=")
        name = "mtriple" if name == "target" else name
        given = given.strip("'\"") if equals else "1" if name in _FAST_MATH else ""
        if name in _RETIRED or (name in ("device", "keys") and given == "tracing"):
            continue
        if given and (name in _NOT_OF_THE_KERNEL or (kind, name) in _DROPPED):
            continue
        if not word.startswith("-") or name not in _OPTIONS[kind]:
            raise InputError(
                f"Unknown option {word!r} in the target. Remove it, or use one that {kind} has: "
                f"{', '.join(f'-{known}' for known in sorted(_OPTIONS[kind]))}."
            )
        options[name] = _value(name, given)
        if not re.fullmatch(_OPTIONS[kind][name], options[name], re.ASCII):
            raise InputError(
                f"{word!r} in the target has no value that -{name} takes. "
                "Copy the target as print(tvm.target.Target(...)) shows it."
            )
    return Target(kind, tuple(sorted(options.items())))
