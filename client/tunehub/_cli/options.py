"""Options that several commands share, and the server that they lead to."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from tunehub import _embedded
from tunehub._client import Client
from tunehub._settings import Settings

Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...",
        help="A file of build output, - for standard input, an .onnx model, or a layer such as "
        "conv2d:1x64x56x56,64x64x3x3,stride=1,padding=1 or dense:128x768,768x768.",
    ),
]
InputShapes = Annotated[
    list[str] | None,
    typer.Option(
        "--input-shape",
        metavar="NAME=1x3x224x224",
        help="For what a model leaves open: an input's shape, or a dimension by its name, as in "
        "batch=8. Repeat an input, or write batch=1,8, to tune several sizes into one log.",
    ),
]
Target = Annotated[
    str | None,
    typer.Option(help="The TVM target that you compile for, such as 'llvm -mcpu=znver3'."),
]
Device = Annotated[str | None, typer.Option(help="A device's name, such as cuda-h100.")]
Server = Annotated[
    str | None, typer.Option(help="The server's address. With none, a private one is run.")
]
DataDir = Annotated[Path | None, typer.Option(help="Where the store is kept.")]
Python = Annotated[
    Path | None, typer.Option(help="The Python of your own TVM build, used as it is.")
]
Engine = Annotated[
    str | None,
    typer.Option(help="autotvm (TVM 0.19, the default) or metaschedule (the current apache-tvm)."),
]
_BOARD = "A board"
Ssh = Annotated[
    str | None,
    typer.Option(metavar="USER@HOST", help="Measure on this board's CPU.", rich_help_panel=_BOARD),
]
Rpc = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Or behind TVM's RPC server.", rich_help_panel=_BOARD),
]
Tracker = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Or behind TVM's RPC tracker.", rich_help_panel=_BOARD),
]
Key = Annotated[str | None, typer.Option(help="The RPC server's key.", rich_help_panel=_BOARD)]
Cc = Annotated[
    Path | None,
    typer.Option(help="A C compiler that links for it, as Android needs.", rich_help_panel=_BOARD),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def connect(server: str | None, data_dir: Path | None) -> AbstractContextManager[Client]:
    return _embedded.connect(Settings.load(server=server, data_dir=data_dir))
