"""Finds the blocks with the least total time of kernels and conversions, as an integer program."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from tunehub_core.layouts.blocks import PLAIN, Blocks, Conversion
from tunehub_core.layouts.graph import OUTPUT, Graph, Side, Tensor

Options = dict[int, dict[Blocks, float]]
"""For each layer, the seconds of one call with each pair of blocks."""
Choice = dict[int, Blocks]

_SECONDS = 3
_CLOSE_ENOUGH = 0.002


def _steps(tensor: Tensor, source: int, result: int) -> list[tuple[Conversion, float]]:
    """The conversions that it takes to give a reader another block, and how often each runs."""
    shape, dtype = tensor.shape, tensor.dtype
    # Relay leaves a tensor in NCHW where a block does not divide its channels.
    source, result = (b if b and shape[1] % b == 0 else PLAIN for b in (source, result))
    ways, times = [(source, result)], 1.0
    if tensor.joined_channels:
        ways, times = [(source, PLAIN), (PLAIN, source)], tensor.joined_channels / shape[1]
    return [(Conversion(shape, dtype, a, b), times) for a, b in ways if a != b]


def conversions_of(graph: Graph, choice: Choice) -> Iterator[tuple[Conversion, float]]:
    for tensor in graph.tensors:
        source = PLAIN if tensor.source is None else choice[tensor.source][OUTPUT]
        read = {choice[r.layer][r.side] if r else PLAIN for r in tensor.readers}
        for result in sorted(read - {source}):
            yield from _steps(tensor, source, result)


class _Program:
    """Variables between 0 and 1, each with a cost, and bounds on their weighted sums."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._whole: list[bool] = []
        self._entries: list[tuple[int, int, int]] = []
        self._bounds: list[tuple[float, float]] = []

    def variable(self, cost: float, whole: bool = False) -> int:
        self._costs.append(cost)
        self._whole.append(whole)
        return len(self._costs) - 1

    def require(self, plus: list[int], minus: list[int], low: float, high: float = np.inf) -> None:
        row = len(self._bounds)
        self._entries += [(row, n, 1) for n in plus] + [(row, n, -1) for n in minus]
        self._bounds.append((low, high))

    def solve(self) -> set[int] | None:
        """The variables that are 1."""
        # Imported late, as only jobs with several convolutions need it.
        from scipy import optimize, sparse

        rows, columns, weights = zip(*self._entries, strict=True)
        matrix = sparse.coo_array((weights, (rows, columns)), (len(self._bounds), len(self._costs)))
        found = optimize.milp(
            np.array(self._costs) * 1e6,  # its tolerances are absolute
            constraints=optimize.LinearConstraint(matrix, *np.array(self._bounds).T),
            integrality=self._whole,
            bounds=optimize.Bounds(0, 1),
            options={"time_limit": _SECONDS, "mip_rel_gap": _CLOSE_ENOUGH},
        )
        return None if found.x is None else set(np.flatnonzero(found.x > 0.5).tolist())


def solve(graph: Graph, options: Options, seconds: Callable[[Conversion], float]) -> Choice | None:
    """None if nothing was found in time."""
    program = _Program()
    picks: dict[int, tuple[int, Blocks]] = {}
    # For each side and block, the variables of which one is 1 if the side has that block.
    having: dict[Side | None, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    having[None][PLAIN] = [always := program.variable(0)]
    program.require([always], [], 1, 1)
    for layer, pairs in options.items():
        own = {program.variable(t * graph.calls[layer], True): pair for pair, t in pairs.items()}
        program.require([*own], [], 1, 1)
        for number, pair in own.items():
            picks[number] = layer, pair
            having[Side(layer, 0)][pair[0]].append(number)
            having[Side(layer, 1)][pair[1]].append(number)
    for tensor in graph.tensors:
        made = having[None if tensor.source is None else Side(tensor.source, OUTPUT)]
        for result in {block for reader in tensor.readers for block in having[reader]}:
            converting = []
            for source in made.keys() - {result}:
                cost = sum(seconds(step) * times for step, times in _steps(tensor, source, result))
                converting.append(program.variable(cost))
                program.require(made[source], converting[-1:], 0)
            for reader in tensor.readers:
                if wanting := having[reader].get(result):
                    program.require(converting + made.get(result, []), wanting, 0)
    found = program.solve()
    return None if found is None else dict(picks[n] for n in sorted(found & picks.keys()))
