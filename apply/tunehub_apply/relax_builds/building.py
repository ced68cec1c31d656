"""One Relax build, and the place in its pipeline at which TuneHub changes the module.

That place is as late as it can be, so that the script's own passes and database come first. On a
CPU it is where the pipeline begins to lower the graph for the virtual machine. On a GPU it is just
before DLight. Whatever goes wrong, the script gets the build that it would have had.
"""

from __future__ import annotations

import contextlib
import functools
import json
from contextvars import ContextVar
from typing import Any, Callable

import tvm
from tvm import relax

from ..patching import replace
from . import origins, targets
from .host import ENGINE_OF_KIND, Host, Outcome, Supplies

Module = Any
_Around = Callable[..., Module]
"""Runs in place of a pass. It gets that pass, the module, and the pass's own arguments."""

_USUAL_PIPELINES = ("default", "default_build")
_LOWERING_PASSES = ("RewriteDataflowReshape", "ToNonDataflow", "CallTIRRewrite")
_NO_PLACE = (
    "Its relax_pipeline ran none of TVM's passes that lower the graph, before which the kernels "
    "go. Leave the lowering to tvm.compile, or make the pipeline within the block of apply()."
)
_OWN_SCHEDULES = "The script's own pipeline scheduled every GPU kernel, so no record was applied."


def _failure(error: Exception) -> Outcome:
    cause = str(error).strip().rpartition("\n")[2]
    return Outcome.left_plain(f"TuneHub failed on this module ({type(error).__name__}: {cause}).")


class _Build:
    def __init__(self, target: Any, supplies: Supplies) -> None:
        self._target, self._supplies = target, supplies
        self.is_for_cpu = target.kind.name == "llvm"
        self.outcome = (
            Outcome.left_plain(_NO_PLACE) if self.is_for_cpu else Outcome(remarks=[_OWN_SCHEDULES])
        )
        self.had_its_turn = self.is_changed = False

    def tune(self, module: Module, finish: Callable[[Module], Module] = lambda m: m) -> Module:
        """Gives the module with TuneHub's changes, if they compute the same, after `finish`."""
        plain = finish(module.clone())  # DLight changes the module that it is given.
        if self.had_its_turn:
            return plain
        self.had_its_turn = True
        try:
            from . import comparison, cpu, gpu

            log, threads, cache = self._supplies
            records = [json.loads(line) for line in log.splitlines()]
            if self.is_for_cpu:
                tuned, self.outcome = cpu.tune(module, self._target, records, threads)
            else:
                tuned, self.outcome = gpu.tune(module, self._target, records)
            if tuned is None:
                return plain
            tuned = finish(tuned)
            verdict = comparison.compare(plain, tuned, self._target, cache)
        except Exception as error:
            self.outcome = _failure(error)
            return plain
        if not verdict.is_usable:
            self.outcome = Outcome.left_plain(verdict.text, verdict.is_wrong)
            return plain
        self.outcome.remarks.append(verdict.text)
        self.is_changed = True
        return tuned


_current: ContextVar[_Build | None] = ContextVar("build", default=None)


def _wrap_pass(owner: Any, name: str, around: _Around, undo: contextlib.ExitStack) -> None:
    make_plain = getattr(owner, name)

    @functools.wraps(make_plain, updated=())
    def make(*arguments: Any, **options: Any) -> Any:
        plain = make_plain(*arguments, **options)
        return tvm.transform.module_pass(
            lambda module, _: around(plain, module, *arguments, **options),
            opt_level=plain.info.opt_level,
            name=plain.info.name,
        )

    replace(owner, name, make, undo)


def _before_lowering(lower: Any, module: Module) -> Module:
    build = _current.get()
    is_due = build and build.is_for_cpu and not build.had_its_turn
    return lower(build.tune(module) if build and is_due else module)


def _before_dlight(dlight: Any, module: Module, *rules: Any) -> Module:
    build = _current.get()
    return build.tune(module, dlight) if build and not build.is_for_cpu else dlight(module)


def _noting(note: Callable[..., None]) -> _Around:
    def around(plain: Any, module: Module, *arguments: Any, **options: Any) -> Module:
        result, build = plain(module), _current.get()
        if not (build and build.had_its_turn):
            # The script's pass must not fail for this. The build reports what it cannot trace.
            with contextlib.suppress(Exception):
                note(module, result, *arguments, **options)
        return result

    return around


def watch_passes(undo: contextlib.ExitStack) -> None:
    _wrap_pass(relax.transform, "LegalizeOps", _noting(origins.note_legalized), undo)
    _wrap_pass(relax.transform, "FuseTIR", _noting(origins.note_fused), undo)
    for name in _LOWERING_PASSES:
        _wrap_pass(relax.transform, name, _before_lowering, undo)


def _build_for(
    host: Host, target: Any, module: Module, pipeline: Any, plain: Callable[[Module], Any]
) -> tuple[Any, Outcome]:
    if not (engine := ENGINE_OF_KIND.get(target.kind.name)):
        why = f"TuneHub tunes Relax builds for {', '.join(ENGINE_OF_KIND)}, not {target.kind.name}."
        return plain(module), Outcome.left_plain(why)
    if "vdevice" in module.global_infos:
        why = "Its module places tensors on devices of its own, and TuneHub tunes for one target."
        return plain(module), Outcome.left_plain(why)
    if not (supplies := host.supply(engine, targets.spell(target))):
        return plain(module), Outcome()

    build = _Build(target, supplies)
    try:
        with contextlib.ExitStack() as undo:
            undo.callback(_current.reset, _current.set(build))
            if not build.is_for_cpu:
                from tvm.s_tir import dlight

                _wrap_pass(dlight, "ApplyDefaultSchedule", _before_dlight, undo)
            # These do nothing to the graph but turn its operators into loops.
            is_usual = build.is_for_cpu and pipeline in _USUAL_PIPELINES
            executable = plain(build.tune(module) if is_usual else module)
    except Exception as error:
        if not build.is_changed:
            raise
        failure = _failure(error)
    else:
        build.outcome.engine, build.outcome.target = engine, targets.spell(target)
        return executable, build.outcome
    return plain(module), failure


def build(
    plain: Callable[..., Any],
    hosts: list[Host],
    /,
    mod: Module,
    target: Any = None,
    params: Any = None,
    relax_pipeline: Any = "default",
    *arguments: Any,
    **options: Any,
) -> Any:
    """After the first two, the parameters are those of `relax.build`, which is `plain`."""

    def build_as_asked(module: Module) -> Any:
        return plain(module, target, params, relax_pipeline, *arguments, **options)

    named = tvm.target.Target.current() if target is None else target
    actual = tvm.target.Target("llvm" if named is None else named)
    concerned = [host for host in hosts if host.takes(actual.kind.name)]
    if not concerned:
        return build_as_asked(mod)
    executable, outcome = _build_for(concerned[-1], actual, mod, relax_pipeline, build_as_asked)
    for host in concerned:
        host.tell(outcome)
    return executable
