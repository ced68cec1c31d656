"""Reads a command's INPUT arguments."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tunehub._models import refuse_other_format
from tunehub_core.build_output import Reading, Remark
from tunehub_core.build_output.user_text import UserText, read_user_text, refuse_too_many
from tunehub_core.errors import InputError
from tunehub_core.operators import Operator
from tunehub_core.operators.layers import looks_like_layer, parse_layer
from tunehub_core.targets import Target

_CHUNK_BYTES = 1 << 20


@dataclass
class Inputs(Reading):
    layers: list[Operator] = field(default_factory=list)

    @property
    def tunable(self) -> bool:
        return bool(self.layers) or any(finding.operator for finding in self.findings)


def _read(argument: str, target: Target | None) -> UserText:
    with nullcontext(sys.stdin.buffer) if argument == "-" else Path(argument).open("rb") as stream:
        return read_user_text(iter(partial(stream.read, _CHUNK_BYTES), b""), target)


def read_inputs(arguments: list[str], target: Target | None) -> Inputs:
    inputs = Inputs()
    for argument in arguments:
        prefix = f"{argument}: " if len(arguments) > 1 and argument != "-" else ""
        try:
            reading = _read(argument, target)
        except InputError as error:
            raise InputError(f"{prefix}{error}") from None
        except OSError as error:
            if not looks_like_layer(argument):
                raise InputError(
                    f"Cannot read {argument}: {error.strerror}. Give a file of build output, "
                    "or a layer such as dense:128x768,768x768."
                ) from None
            inputs.layers.append(parse_layer(argument))
            continue
        inputs.layers += [layer for _, layer in reading.layers]
        inputs.findings += reading.findings
        inputs.remarks += [Remark(line=r.line, message=prefix + r.message) for r in reading.remarks]
        refuse_too_many(inputs.findings, inputs.layers)
    return inputs


def model_among(arguments: list[str], input_shapes: list[str] | None) -> Path | None:
    """The model, if that is what the arguments name."""
    for argument in arguments:
        refuse_other_format(Path(argument))
    found = [argument for argument in arguments if argument.lower().endswith(".onnx")]
    if found and len(arguments) > 1:
        raise InputError(
            f"{found[0]} is a model, which is a job of its own. Give it alone. "
            "What one job has tuned, the next gets from the store."
        )
    if input_shapes and not found:
        raise InputError("--input-shape is only for a model. Give an .onnx file, or leave it out.")
    return Path(found[0]) if found else None
