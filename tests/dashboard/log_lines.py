"""Lines of a user's log, to fill the library with."""

from tunehub_core.logs.autotvm_log import log_line
from tunehub_core.trials import Candidate


def dense_log_line(rows, features):
    tensors = [["TENSOR", [size, features], "float32"] for size in (rows, 8)]
    key = ["dense_pack.x86", *tensors, None, "float32"]
    config = [["tile_y", "sp", [-1, 1, 1]], ["tile_x", "sp", [-1, 1, 2]], ["tile_k", "sp", [-1, 8]]]
    chosen = Candidate(template=key[0], config=config)
    return log_line(key, "llvm", chosen, 3e-3, tvm_version="0.19.0")
