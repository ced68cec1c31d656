"""Tunes an operator as TVM's tutorials do: stock.py TUNER TARGET OPERATOR TRIALS LOG [SECONDS].

SECONDS are divided among its templates. Prints when each task began and ended, as JSON.
"""

import functools
import json
import math
import sys
import time
from typing import Any

from tvm import autotvm
from tvm.rpc import server, tracker

from tunehub_engines.autotvm import functions

# Stock would listen on every address.
server.Server = functools.partial(server.Server, host="127.0.0.1")
tracker.Tracker = functools.partial(tracker.Tracker, host="127.0.0.1")


class DropletTuner(autotvm.tuner.DropletTuner):
    """It passes over a failed trial by catching a TypeError, which NumPy no longer raises there."""

    def update(self, inputs: list[Any], results: list[Any]) -> None:
        super().update(inputs, [r._replace(costs=(None,)) if r.error_no else r for r in results])


TUNERS = {"XGBTuner": autotvm.tuner.XGBTuner, "DropletTuner": DropletTuner}


def _runner(target: str) -> Any:
    if target.startswith("llvm"):
        return autotvm.LocalRunner()
    return autotvm.LocalRunner(number=20, repeat=3, timeout=4, min_repeat_ms=150)


def main(
    tuner_name: str, target: str, operator: str, trials: str, log: str, seconds: str = "inf"
) -> None:
    spans, start = {}, time.time()
    tasks = autotvm.task.extract_from_program(functions.bare(json.loads(operator)), {}, target)
    for task in tasks:
        tuner, end = TUNERS[tuner_name](task), start + float(seconds) / len(tasks)
        if math.isfinite(end):
            # It is asked between batches, so the last batch runs over the time, and counts.
            tuner.has_next = lambda more=tuner.has_next, end=end: time.time() < end and more()
        tuner.tune(
            n_trial=min(int(trials), len(task.config_space)),
            measure_option=autotvm.measure_option(autotvm.LocalBuilder(), _runner(target)),
            callbacks=[autotvm.callback.log_to_file(log)],
        )
        spans[task.name] = start, time.time()
        start = time.time()
    print(json.dumps(spans))


if __name__ == "__main__":
    main(*sys.argv[1:])
