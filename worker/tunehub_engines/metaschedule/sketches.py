"""MetaSchedule's design space, as templates with knobs.

A sketch is a trace with some decisions left open: tile sizes, choices from a list, and places at
which to compute a block. Each becomes a knob, so a config means the same in every process, and the
search, its store and its recovery are those of any template. Sketches with the same knobs share a
template, so that what is learnt of one carries over to the others.
"""

from __future__ import annotations

import contextlib
import functools
import json
import math
from collections.abc import Iterator
from typing import Any

import tvm
from tvm.s_tir import Schedule, Trace, dlight
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.trace_apply import schedule_using_anchor_trace

from tunehub_engines.apache_tvm import targets
from tunehub_engines.metaschedule import functions
from tunehub_engines.protocol import Json, Refusal

UNTUNED = "untuned"

_ROOT, _INLINE = -1, -2
_LEAST_SPATIAL_PARTS = 4
_OUTER_LOOPS = 4
# What `compile_relax` does on a GPU with a function that has no record.
_GPU_DEFAULTS = ("Matmul", "GEMV", "Reduction", "GeneralReduction", "Fallback")


def _factorings(extent: int, parts: int) -> Iterator[list[int]]:
    """Every list of so many sizes whose product divides the extent."""
    if not parts:
        yield []
        return
    small = [size for size in range(1, math.isqrt(extent) + 1) if not extent % size]
    for size in sorted({*small, *(extent // size for size in small)}):
        for rest in _factorings(extent // size, parts - 1):
            yield [size, *rest]


def _open_decisions(trace: Any) -> list[Any]:
    return [step for step in trace.insts if step.kind.name.startswith("Sample")]


def _knobs(trace: Any) -> list[Json]:
    knobs: list[Json] = []
    spatial = 0
    for step in _open_decisions(trace):
        values: list[Json]
        kind, extent = "ot", None
        if step.kind.name == "SamplePerfectTile":
            parts, innermost = map(int, step.attrs)
            extent = math.prod(map(int, trace.get_decision(step)))
            role, kind = "spatial" if parts >= _LEAST_SPATIAL_PARTS else "reduce", "sp"
            values = [
                [-1, *sizes] for sizes in _factorings(extent, parts - 1) if sizes[-1] <= innermost
            ]
            spatial += role == "spatial"
        elif step.kind.name == "SampleCategorical":
            values = [*map(int, step.attrs[0])]
            role = "unroll" if values[0] == 0 else "choice"
        else:
            # A loop's number, of which TVM takes the nearest that it can. Among tiles, only the
            # ends of the outer levels differ from one another.
            loops = [spatial - 1, 2 * spatial - 1, 2 * spatial] if spatial else range(_OUTER_LOOPS)
            role, values = "place", [_ROOT, _INLINE, *loops]
        name = f"{role}{sum(knob['name'].startswith(role) for knob in knobs)}"
        knobs.append({"name": name, "kind": kind, "values": values, "extent": extent})
    return knobs


def _decision(step: Any, knob: Json, value: Json) -> Json:
    if knob["kind"] == "sp":
        return [knob["extent"] // math.prod(value[1:]), *value[1:]]
    return knob["values"].index(value) if step.kind.name == "SampleCategorical" else value


def untuned(module: Any, target: Any) -> Any:
    """The schedule that a function gets when it has no record: on a CPU, none at all."""
    with target:
        for rule in _GPU_DEFAULTS if targets.is_gpu(target) else ():
            if (
                found := getattr(dlight.gpu, rule)().apply(module["main"], target, False)
            ) is not None:
                return found if isinstance(found, Schedule) else found[0]
    return Schedule(module)


def _plain_record(module: Any, is_shape: bool) -> Any:
    """A schedule that keeps the plain loops, with a trace that a database will apply."""
    schedule = Schedule(module)
    root = schedule.get_sblock(module["main"].body.block.name_hint)
    if is_shape:
        # TVM merges a model's bias and activation into this stage. With none, it gives them one
        # flat loop that LLVM cannot vectorize, and the kernel is slower than with no record.
        schedule.cache_write(schedule.get_sblock(_block_names(schedule, root)[-1]), 0, "global")
    # These steps change no code. A database passes over an empty trace, and TVM refuses to apply
    # one to a fused function if it leaves the loops of a block as they were.
    schedule.annotate(root, UNTUNED, 1)
    schedule.unannotate(root, UNTUNED)
    for name in _block_names(schedule, root):
        with contextlib.suppress(tvm.s_tir.ScheduleError, IndexError):
            schedule.split(schedule.get_loops(schedule.get_sblock(name))[0], [1, None])
    return schedule


def _block_names(schedule: Any, root: Any) -> list[str]:
    return [schedule.get(block).name_hint for block in schedule.get_child_blocks(root)]


class DesignSpace:
    def __init__(self, operator: Json, target: str) -> None:
        self._operator, self.target = operator, targets.parse(target)
        self._source = tvm.ir.save_json(functions.bare(operator, self.target))
        # The plain rules. Those that TVM picks by target tensorize, with intrinsics that the
        # user's process would have to register before it could open the database.
        rules = "cuda" if targets.is_gpu(self.target) else "llvm"
        generator = ms.space_generator.PostOrderApply(
            sch_rules=rules, postprocs=rules, mutator_probs={}
        )
        self._context = ms.TuneContext(
            self.module, target=self.target, space_generator=generator, num_threads=1, rand_state=1
        )

    @property
    def module(self) -> Any:
        """A new copy each time, because `add_unit_loop` changes the module that it started from."""
        return tvm.ir.load_json(self._source)

    @functools.cached_property
    def _fused_source(self) -> str:
        return str(tvm.ir.save_json(functions.fused(self._operator, self.target)))

    @functools.cached_property
    def groups(self) -> dict[str, tuple[list[Json], list[Any]]]:
        """By template, its knobs and the sketches that have them."""
        alike: dict[str, tuple[list[Json], list[Any]]] = {}
        for sketch in self._context.generate_design_space():
            trace = sketch.trace.simplified(remove_postproc=True)
            knobs = _knobs(trace)
            alike.setdefault(json.dumps(knobs), (knobs, []))[1].append(trace)
        groups = {}
        for number, (knobs, traces) in enumerate(alike.values()):
            axes = "".join(knob["name"][0] for knob in knobs if knob["kind"] == "sp")
            groups[f"sketch.{axes}{number}"] = knobs, traces
        return groups

    def schedule(self, template: str, config: Json) -> Any:
        """The finished schedule, whose trace is the record."""
        if template == UNTUNED:
            if targets.is_gpu(self.target):
                return untuned(self.module, self.target)
            return _plain_record(self.module, is_shape=self._operator["op"] != "kernel")
        values = {name: value for name, _, value in config}
        knobs, traces = self.groups[template]
        trace = traces[values["sketch"]]
        steps = zip(_open_decisions(trace), knobs)
        decided = Trace(trace.insts, {s: _decision(s, k, values[k["name"]]) for s, k in steps})
        # Finishing makes random decisions of its own, which must be the same each time.
        schedule = Schedule(self.module, seed=1)
        try:
            decided.apply_to_schedule(schedule, remove_postproc=True)
        except tvm.s_tir.ScheduleError:
            raise Refusal("the sketch cannot take these decisions together") from None
        schedule.enter_postproc()
        for step in self._context.space_generator.postprocs:
            if not step.apply(schedule):
                raise Refusal(f"MetaSchedule's {type(step).__name__} refuses it")
        return schedule

    def applied(self, template: str, config: Json) -> Any:
        """The module that a model gets from this config, which is what a trial times.

        Around a shape a model has a bias and an activation. Some sketches take them into their
        tiles and others leave them a pass of their own, which the bare operator would not show.
        """
        if self._operator["op"] == "kernel":
            return self.schedule(template, config).mod
        fused = tvm.ir.load_json(self._fused_source)
        if template == UNTUNED:
            return untuned(fused, self.target).mod
        schedule = Schedule(fused)
        schedule_using_anchor_trace(schedule, self.schedule(template, config).trace, self.target)
        return schedule.mod


@functools.lru_cache(maxsize=1)
def _cached(operator: str, target: str) -> DesignSpace:
    return DesignSpace(json.loads(operator), target)


def design_space(operator: Json, target: str) -> DesignSpace:
    return _cached(json.dumps(operator), target)


def plan(operator: Json, target: str) -> Json:
    """The first template has no knobs, and gives what an untuned build does."""
    space = design_space(operator, target)
    tensors = [["TENSOR", *tensor] for tensor in functions.signature(space.module)]
    flop = float(tvm.s_tir.analysis.estimate_tir_flops(space.module))
    templates = [{"key": [UNTUNED, *tensors], "knobs": [], "fallback": [], "flop": flop}]
    for name, (knobs, traces) in space.groups.items():
        knobs = [*knobs, {"name": "sketch", "kind": "ot", "values": [*range(len(traces))]}]
        templates.append({"key": [name, *tensors], "knobs": knobs, "fallback": None, "flop": flop})
    return {"templates": templates}
