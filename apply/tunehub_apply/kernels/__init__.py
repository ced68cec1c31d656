"""TuneHub's CPU kernels: loops over channels-last float32 tensors, written directly as TIR.

    cpu = Cpu.of(target, threads)
    for kernel in kernels_for(workload, cpu):   # the rule's choice comes first
        kernel.name, kernel.version, kernel.knobs(workload, cpu), kernel.rule(workload, cpu)

A workload is the JSON of a conv2d, conv1d, conv2d_transpose, dense or batch_matmul operator.
`canonical(workload)` is the one spelling that builds report and look up.

A record is {"workload": {...}, "kernel": name, "version": n, "knobs": {...}}.
"""

from .base import Kernel
from .choice import Choice, choose, kernels_for
from .cpu import Cpu
from .workloads import canonical

__all__ = ["Choice", "Cpu", "Kernel", "canonical", "choose", "kernels_for"]
