"""The lines of Python that build with what was downloaded."""

from pathlib import Path

from tunehub._cli.console import stdout
from tunehub_apply.relay import recipe
from tunehub_core.engines import engine_named
from tunehub_core.messages import Job
from tunehub_core.targets import parse_target

TOPHUB_NOTE = (
    "While a log is applied, TVM does not load TopHub, so other operators may start to fall back. "
    "`with tunehub.apply(target):` uses both."
)
_KERNELS_NOTE = (
    "`apply` fetches the shared records from the server that TUNEHUB_SERVER names. "
    "`tunehub run -- python build.py` needs no server, and no change to your script."
)
_ROCM_NOTE = (
    "Start that script with `tunehub run -- python build.py`. These records were verified with "
    "fixes to TVM's code for ROCm, which `run` adds, and can give wrong results without them."
)


def _with_log(job: Job, path: Path, target: str, rewritten: Path | None) -> list[str]:
    if not (model := job.model):
        return recipe.lines(str(path), target, [])
    file = str(rewritten or model.name)
    return [
        "import onnx, tvm, tvm.relay",
        f"mod, params = tvm.relay.frontend.from_onnx(onnx.load({file!r}), {model.inputs!r})",
        *recipe.lines(str(path), target, model.build_settings),
    ]


def _into_relax(job: Job) -> list[str]:
    if not (model := job.model):
        return []
    return [
        "import onnx",
        "from tvm.relax.frontend.onnx import from_onnx",
        f"mod = from_onnx(onnx.load({model.name!r}), shape_dict={model.inputs!r})",
    ]


def _with_kernels(job: Job, target: str) -> list[str]:
    return [
        "import tvm, tunehub_apply",
        *_into_relax(job),
        f"target = tvm.target.Target({parse_target(target).as_dictionary()!r})",
        "with tunehub_apply.apply(target):",
        "    lib = tvm.compile(mod, target)",
    ]


def _with_database(job: Job, path: Path, target: str) -> list[str]:
    # A model's records are for its fused kernels. A shape's are for the operator inside one.
    equality = "" if job.model else ", module_equality='anchor-block'"
    return [
        *_into_relax(job),
        "from tvm.s_tir import meta_schedule as ms",
        f"db = ms.database.JSONDatabase(work_dir={str(path)!r}{equality})",
        f"target = {parse_target(target).as_dictionary()!r}",
        "lib = ms.relax_integration.compile_relax(db, mod, target, None, enable_warning=True)",
    ]


def print_usage(job: Job, path: Path, target: str, rewritten: Path | None = None) -> None:
    if engine_named(job.engine).output == "database":
        version = next(w.tvm_version for w in job.workloads if w.target == target and w.device)
        lines = _with_database(job, path, target)
        note = f"It opens in TVM {version} only. tvm.compile would ignore it."
    elif not engine_named(job.engine).uses_keys:
        lines, note = _with_kernels(job, target), _KERNELS_NOTE
    else:
        lines, note = _with_log(job, path, target, rewritten), TOPHUB_NOTE
        if parse_target(target).kind == "rocm":
            note = f"{_ROCM_NOTE}\n{note}"
    also = f", and {rewritten}, the model that it is for" if rewritten else ""
    stdout.print(f"\nWrote {path}{also}. Build with it:\n")
    for line in lines:
        stdout.print(f"    {line}")
    stdout.print(f"\n{note}")
