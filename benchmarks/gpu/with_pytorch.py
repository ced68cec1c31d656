"""Times one conv2d or dense with PyTorch's GPU libraries: with_pytorch.py OPERATOR_JSON.

Prints the seconds as JSON, or null if this Python has no PyTorch or that sees no GPU.
"""

import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

_CALLS_IN_A_GRAPH, _LAP_SECONDS, _WARM_UP_LAPS, _LAPS = 20, 0.05, 6, 9


def layer_of(torch: Any, operator: Any, device: str) -> Callable[[], Any]:
    data, weight = (torch.rand(operator[name], device=device) for name in ("input", "weight"))
    if operator["op"] == "dense":
        return lambda: torch.nn.functional.linear(data, weight)
    window = operator["stride"], operator["padding"][:2], operator["dilation"], operator["groups"]
    return lambda: torch.nn.functional.conv2d(data, weight, None, *window)


def seconds_on_gpu(torch: Any, operator: Any) -> float:
    # The fastest algorithm, in the float32 that TVM's kernels use.
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    layer, graph = layer_of(torch, operator, "cuda"), torch.cuda.CUDAGraph()
    layer()
    torch.cuda.synchronize()
    # Replayed from a graph, as Python takes longer to launch such a kernel than it takes to run.
    with torch.cuda.graph(graph):
        for _ in range(_CALLS_IN_A_GRAPH):
            layer()

    def lap() -> float:
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < _LAP_SECONDS:
            for _ in range(10):
                graph.replay()
                calls += _CALLS_IN_A_GRAPH
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    return statistics.median([lap() for _ in range(_WARM_UP_LAPS + _LAPS)][_WARM_UP_LAPS:])


def main(operator: str) -> float | None:
    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    return (
        seconds_on_gpu(torch, json.loads(operator)) if torch and torch.cuda.is_available() else None
    )


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
