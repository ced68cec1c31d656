"""Times each database's best kernel in turns: retime.py TARGET OPERATOR_JSON FOLDER...

It uses none of TuneHub's measuring code. Prints the seconds of each, after the untuned kernel's.
"""

import json
import statistics
import sys

import numpy as np
import tvm
from tvm.s_tir import meta_schedule as ms

from tunehub_engines.apache_tvm import targets
from tunehub_engines.metaschedule import functions, sketches

TURNS = 21


def main(target_text: str, operator: str, *folders: str) -> None:
    target, random = targets.parse(target_text), np.random.default_rng(0)
    module = functions.bare(json.loads(operator), target)
    device = tvm.cuda() if targets.is_gpu(target) else tvm.cpu()
    schedules = [sketches.untuned(module, target)]
    for folder in folders:
        database = ms.database.JSONDatabase(work_dir=folder)
        schedules.append(ms.tir_integration.compile_tir(database, module, target))
    with target:
        kernels = [tvm.tirx.build(schedule.mod, target=target) for schedule in schedules]
    laps: list[list[float]] = [[] for _ in kernels]
    for turn in range(TURNS):
        # The untuned kernel is there for scale, and can take a hundred times as long.
        for lap, kernel in list(zip(laps, kernels, strict=True))[bool(turn) :]:
            # New buffers each time, so that no kernel keeps a lucky or unlucky place in the cache.
            arrays = [
                tvm.runtime.tensor(random.random(shape, "float32").astype(dtype), device)
                for shape, dtype in functions.signature(module)
            ]
            lap.append(kernel.time_evaluator("main", device, 1, 3, 10)(*arrays).min)
    print(json.dumps([statistics.median(lap) for lap in laps]))


if __name__ == "__main__":
    main(*sys.argv[1:])
