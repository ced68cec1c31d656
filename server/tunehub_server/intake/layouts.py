"""Finds which of a new job's convolutions meet, so that their blocks are chosen together."""

from collections import Counter
from typing import Any

from tunehub_core.engines import ENGINES
from tunehub_core.identity import digest
from tunehub_core.layouts.blocks import has_layout
from tunehub_core.layouts.graph import Graph
from tunehub_core.layouts.guess import guess_graph
from tunehub_core.operators.conv2d import Conv2d
from tunehub_core.rounds import ModelLayers
from tunehub_server.store import jobs, layouts, workloads
from tunehub_server.store.database import Db
from tunehub_server.store.workloads import NewWorkload

_WINDOW = ("input", "weight", "stride", "padding", "dilation")


def _convolutions(db: Db, job_id: str, found: list[NewWorkload]) -> dict[int, Conv2d]:
    """By their workloads' ids. Of a job with several targets, those for the commonest."""
    if not ENGINES[jobs.get(db, job_id).engine].has_channel_blocks:
        return {}
    targets = Counter(new.target for new in found if has_layout(new.operator))
    pairs = zip(workloads.of_job(db, job_id), found, strict=True) if targets else ()
    return {
        row.id: new.operator
        for row, new in pairs
        if has_layout(new.operator) and new.target == max(targets, key=targets.__getitem__)
    }


def _add(db: Db, job_id: str, layers: dict[int, Conv2d], graph: Graph) -> None:
    if graph.calls:
        job, ids, operators = jobs.get(db, job_id), [*layers], [*layers.values()]
        asked = [[operators[n].model_dump() for n in graph.calls], job.trials, job.time_limit]
        name = digest([graph.model_dump(mode="json"), asked])
        layouts.add(db, job_id, graph, name, {number: ids[number] for number in graph.calls})


def add_guessed(db: Db, job_id: str, found: list[NewWorkload]) -> None:
    """`found` are all the job's workloads, which have been added."""
    if layers := _convolutions(db, job_id, found):
        _add(db, job_id, layers, guess_graph([*layers.values()]))


def _window(fields: dict[str, Any]) -> str:
    return digest([fields.get(name) for name in _WINDOW])


def add_extracted(db: Db, job_id: str, found: list[NewWorkload], sizes: list[ModelLayers]) -> None:
    """With a graph for each size of the model."""
    layers = _convolutions(db, job_id, found)
    positions = {_window(conv.model_dump()): number for number, conv in enumerate(layers.values())}
    calls: Counter[int] = Counter()
    tensors = []
    for size in sizes:
        windows = enumerate(map(_window, size.layers))
        graph = size.graph.renumbered({n: positions[w] for n, w in windows if w in positions})
        calls.update(graph.calls)
        tensors += graph.tensors
    _add(db, job_id, layers, Graph(calls=calls, tensors=tensors))
