"""Prepares every process that stock MetaSchedule starts.

On a CPU it is spared the 40 seconds in which each would register the intrinsics of every GPU, and
in which its builders would time out.
"""

import os

if os.environ["BENCHMARK_GPU"]:
    from tunehub_engines.metaschedule import cuda

    cuda.provide_toolkit()
else:
    from tunehub_engines.apache_tvm import preparation

    preparation.skip_intrinsics()
    import tvm.s_tir.tensor_intrin.x86  # noqa: F401
