"""Gives a Relax module TuneHub's CPU kernels.

    module, report = optimize(module, target, records, threads)
    executable = tvm.compile(module, target)

`report.as_json()` is plain data. To time or check one workload, build `one_layer(...)` in the same
way: its input and output are channels last already, so no conversion is timed.
"""

from .one_layer import channels_first, channels_last, one_layer
from .pipeline import optimize
from .report import Report

__all__ = ["Report", "channels_first", "channels_last", "one_layer", "optimize"]
