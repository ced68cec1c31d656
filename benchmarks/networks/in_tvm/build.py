"""Builds a model in plain TVM: build.py MODEL TARGET [LIBRARY HOW [LOG]].

With no library it prints the untuned build's warnings. HOW is `untuned`, `log`, `graph-tuner` for
a log of trials, or `blocks-N` for agreeing blocks and no search, which for a negative N are
powers of two.
"""

import contextlib
import json
import logging
import math
import sys
from pathlib import Path
from typing import Any

import graph_tuner
import onnx
import tvm
from tvm import autotvm, relay
from tvm.autotvm.task.space import ConfigEntity

from tunehub_engines import linking

# With blocks of 32, so many columns fill the registers of AVX-512.
_WIDEST_TILE = 14


def _divisor(size: int, most: int) -> int:
    if most < 0:
        return math.gcd(size, -most)
    return max(n for n in range(1, most + 1) if size % n == 0)


class UniformBlocks(autotvm.task.DispatchContext):
    """Gives each tensor the largest block up to a size that divides its channels."""

    def __init__(self, most: int, others: Any) -> None:
        super().__init__()
        self._most, self._others, self._rewritten = most, others, {}

    def _query_inside(self, target: Any, workload: Any) -> Any:
        if workload in self._rewritten or "NCHWc" not in workload[0]:
            return self._rewritten.get(workload) or self._others._query_inside(target, workload)
        name, (_, data, _), (_, weight, _), stride, padding, *_ = workload
        width = (data[3] + padding[1] + padding[3] - weight[3]) // stride[1] + 1
        sizes = {"tile_ic": (data[1], self._most), "tile_oc": (weight[0], self._most)}
        sizes["tile_ow"] = width, _WIDEST_TILE
        knobs = [[knob, "sp", [-1, _divisor(*size)]] for knob, size in sizes.items()]
        is_pointwise = weight[2:] == (1, 1) and not name.startswith("depthwise")
        knobs.append(["tile_oh", "ot", 1] if is_pointwise else ["unroll_kw", "ot", False])
        config = ConfigEntity.from_json_dict({"index": -1, "code_hash": None, "entity": knobs})
        config.cost = 1
        return config

    def update(self, target: Any, workload: Any, config: Any) -> None:
        self._rewritten[workload] = config


def _context(module: Any, target: str, how: str, log: str, folder: Path) -> Any:
    if how == "untuned":
        return contextlib.nullcontext()
    if how == "graph-tuner":
        return graph_tuner.context(module, target, log, folder)
    if how == "log":
        return autotvm.apply_history_best(log)
    return UniformBlocks(int(how.removeprefix("blocks-")), autotvm.apply_history_best([]))


def main(model: str, target: str, library: str = "", how: str = "untuned", log: str = "") -> None:
    logging.basicConfig(stream=sys.stdout)
    logging.getLogger("autotvm").setLevel(logging.ERROR if library else logging.DEBUG)
    module, params = relay.frontend.from_onnx(onnx.load(model))
    context = _context(module, target, how, log, Path(library).parent)
    # The managed TVM's LLVM rejects some conversions otherwise. Our own logs must do without.
    settings = {"tir.disable_cse_tir": how.startswith(("blocks", "graph"))}
    with context, tvm.transform.PassContext(opt_level=3, config=settings):
        built = relay.build(module, target, params=params)
    if library:
        linking.export(built.get_lib(), library)
        Path(f"{library}.json").write_text(built.get_graph_json())
        Path(f"{library}.params").write_bytes(relay.save_param_dict(built.get_params()))
        print(json.dumps(library))


if __name__ == "__main__":
    main(*sys.argv[1:])
