"""TVM's graph tuner, which chooses a config for each node from a log of trials."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import autotvm, relay, topi
from tvm.autotvm.graph_tuner import PBQPTuner
from tvm.autotvm.graph_tuner._base import INVALID_LAYOUT_TIME

from tunehub_engines import linking


class _WithOtherOperators(autotvm.task.ApplyGraphBest):
    """The graph tuner chooses for convolutions alone. The others get their best trials."""

    def __init__(self, chosen: list[Any], trials: list[Any]) -> None:
        super().__init__(chosen)
        self._best = autotvm.apply_history_best(trials)

    def _query_inside(self, target: Any, workload: Any) -> Any:
        is_known = workload is None or (str(target), workload) in self._global_cfg_dict
        source = super() if is_known or "conv2d" in workload[0] else self._best
        return source._query_inside(target, workload)


def _seconds(arguments: list[Any], target: str, path: Path) -> float:
    data, converted = arguments[0], topi.layout_transform(*arguments)
    shapes = [topi.utils.get_const_tuple(tensor.shape) for tensor in (data, converted)]
    if np.prod(shapes[0]) != np.prod(shapes[1]):
        return INVALID_LAYOUT_TIME
    with tvm.target.Target(target), tvm.transform.PassContext(config={"tir.disable_cse_tir": True}):
        schedule = topi.x86.schedule_injective([converted])
        linking.export(tvm.build(schedule, [data, converted], name="convert"), str(path))
    arrays = [tvm.nd.array(np.ones(shape, data.dtype)) for shape in shapes]
    timer = tvm.runtime.load_module(str(path)).time_evaluator("convert", tvm.cpu(), 1, 3, 2)
    path.unlink()
    return float(min(timer(*arrays).results))


def _time_conversions(tuner: Any, target: str, folder: Path) -> None:
    """As the tuner itself would, without a process and an RPC server for each."""
    kept = folder / "conversions.json"
    known = json.loads(kept.read_text()) if kept.exists() else {}

    def note(*callback: Any) -> None:
        if (arguments := callback[-1])[1] != arguments[2]:
            workload = autotvm.task.args_to_workload(arguments, "layout_transform")
            if (name := repr(workload)) not in known:
                known[name] = _seconds(arguments, target, folder / f"convert-{len(known)}.so")
            result = autotvm.MeasureResult((known[name],), 0, 0, 0)
            tuner.layout_transform_perf_records[workload] = None, result

    tuner._iterate_layout_transform(note)
    kept.write_text(json.dumps(known))


def context(module: Any, target: str, log: str, folder: Path) -> Any:
    trials = [trial for trial in autotvm.record.load_from_file(log) if trial[1].error_no == 0]
    if not any("conv2d" in trial[0].task.name for trial in trials):
        return autotvm.apply_history_best(trials)
    inputs = relay.transform.InferType()(module)["main"].params
    shapes = {variable.name_hint: variable.checked_type.concrete_shape for variable in inputs}
    quiet = {"verbose": False, "log_file": str(folder / "graph-tuner.txt")}
    tuner = PBQPTuner(module, shapes, trials, [relay.op.get("nn.conv2d")], target, **quiet)
    logging.getLogger("autotvm").setLevel(logging.ERROR)
    _time_conversions(tuner, target, folder)
    tuner.benchmark_layout_transform()
    tuner.run()
    return _WithOtherOperators(tuner.get_optimal_records(), trials)
