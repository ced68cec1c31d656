"""Tunes an operator with TVM's auto-scheduler: auto_schedule.py TARGET OPERATOR SECONDS LOG.

It has its defaults, and NHWC, which its tutorials advise. Prints when it began and ended, as JSON.
"""

import json
import sys
import time
from typing import Any

import tvm
from tvm import auto_scheduler, relay, te

from tunehub_engines import reference
from tunehub_engines.autotvm import functions

_TRIALS_A_ROUND = 64


@auto_scheduler.register_workload
def _dense(batch: int, depth: int, units: int, dtype: str) -> list[Any]:
    """Relay's own has axes named `i0` and `i1`, on which the rewriting of its weight fails."""
    data = te.placeholder((batch, depth), dtype, "data")
    weight = te.placeholder((units, depth), dtype, "weight")
    k = te.reduce_axis((0, depth), "k")
    output = te.compute(
        (batch, units),
        lambda i, j: te.sum(data[i, k] * weight[j, k], axis=k),
        attrs={"layout_free_placeholders": [weight]},
    )
    return [data, weight, output]


def task_of(operator: Any, target: Any) -> Any:
    """With a constant weight, whose layout it may then choose."""
    if operator["op"] == "dense":
        return auto_scheduler.SearchTask(
            _dense,
            (*operator["input"], operator["weight"][0], operator["dtype"]),
            target=target,
            layout_rewrite_option=auto_scheduler.LayoutRewriteOption.REWRITE_FOR_PRE_TRANSFORMED,
        )
    module = functions.bare(operator)
    shape = module["main"].params[1].type_annotation.concrete_shape
    weight = reference.random_inputs(operator)["weight"].reshape(shape)
    module["main"] = relay.build_module.bind_params_by_name(module["main"], {"weight": weight})
    to_nhwc = relay.transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"]})
    with tvm.transform.PassContext(opt_level=3):
        module = tvm.transform.Sequential([to_nhwc])(module)
    (task,), _ = auto_scheduler.extract_tasks(module["main"], {}, target)
    return task


def main(target: str, operator: str, seconds: str, log: str) -> None:
    start, task = time.time(), task_of(json.loads(operator), tvm.target.Target(target))
    model = auto_scheduler.XGBModel()
    policy = auto_scheduler.SketchPolicy(task, model, verbose=0)
    measurer = auto_scheduler.measure.ProgramMeasurer(
        auto_scheduler.LocalBuilder(),
        auto_scheduler.LocalRunner(),
        [auto_scheduler.RecordToFile(log)],
        verbose=0,
    )
    # As its TaskScheduler does. A round cannot be stopped, so the last one runs over the time.
    while policy.continue_search_one_round(_TRIALS_A_ROUND, measurer)[0]:
        if time.time() > start + float(seconds):
            break
    print("\n" + json.dumps([start, time.time()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
