"""Times one operator's winners in turns: retime.py TARGET OPERATOR_JSON [TURNS] < LINES_JSON.

It builds each as its tuner's own builder would, with none of TuneHub's measuring code. A null in
place of a log line stands for the untuned operator. Prints the seconds of each, as JSON.
"""

import json
import statistics
import sys
from typing import Any

import numpy as np
import tvm
from auto_schedule import task_of
from tvm import auto_scheduler, autotvm
from tvm.autotvm.task.space import FallbackConfigEntity

from tunehub_engines.autotvm import planning, templates

TURNS = 21
# A GPU needs longer for its clocks to settle.
LAP_MS = {"llvm": 10, "opencl": 10, "cuda": 100, "rocm": 100}


def _schedule(line: str | None, operator: Any, target: Any) -> tuple[Any, list[Any]]:
    if line and "i" in json.loads(line):
        task = task_of(operator, target)
        entry, _ = auto_scheduler.measure_record.load_record_from_string(line)
        return task.compute_dag.apply_steps_from_state(entry.state, task.layout_rewrite_option)
    if line is None:
        key = planning.plan(operator, str(target))["templates"][0]["key"]
        config = FallbackConfigEntity()
    else:
        entry, _ = autotvm.record.decode(line)
        key, config = list(entry.task.workload), entry.config
    autotvm.GLOBAL_SCOPE.in_tuning = True
    with target, autotvm.task.ApplyConfig(config):
        schedule, tensors = templates.instantiate(key)
    autotvm.GLOBAL_SCOPE.in_tuning = False
    return schedule, tensors


def load(line: str | None, operator: Any, target: Any, device: Any) -> Any:
    schedule, tensors = _schedule(line, operator, target)
    module = tvm.build(schedule, tensors, target=target)
    return module.time_evaluator(
        module.entry_name, device, 1, 3, LAP_MS[target.kind.name]
    ), templates.signature(tensors)


def main(target_text: str, operator: str, turns: int | str = TURNS) -> None:
    target = tvm.target.Target(target_text)
    device, random = tvm.device(target.kind.name), np.random.default_rng(0)
    lines = json.load(sys.stdin)
    kernels = [load(line, json.loads(operator), target, device) for line in lines]
    laps: list[list[float]] = [[] for _ in kernels]
    for _ in range(int(turns)):
        for lap, (timer, signature) in zip(laps, kernels, strict=True):
            # New buffers each time, so that no kernel keeps a lucky or unlucky place in the cache.
            arrays = [
                tvm.nd.array(random.random(s, "float32").astype(d), device) for s, d in signature
            ]
            lap.append(timer(*arrays).min)
    print(json.dumps([statistics.median(lap) for lap in laps]))


if __name__ == "__main__":
    main(*sys.argv[1:])
