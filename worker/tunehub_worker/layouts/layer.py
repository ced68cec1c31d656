"""What is known of one layer's speed with each pair of blocks, and what would tell more."""

import math
from collections import defaultdict

import numpy as np

from tunehub_core.identity import canonical_json
from tunehub_core.layouts.blocks import KNOBS, Blocks, blocks_of, has_block_knobs, usual_blocks
from tunehub_core.trials import Candidate, Template, Trial
from tunehub_worker.search.hints import has_cpu_hints, hints_for
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Space

# These three are differences in hinted speed, which is a logarithm.
_IN_PLAY, _WORTH_A_SURVEY, _WORTH_A_TRIAL = 2.2, 0.9, 0.5
_WIDEST_BLOCK_IN_VECTORS = 4
_SURVEYED_BLOCKS = 3
# The input's block hardly changes a kernel's speed, so a smaller difference is put down to noise.
_BELIEVED_LOSS = 1.25


def _tiling(candidate: Candidate) -> str:
    """All of a config but its blocks."""
    return canonical_json([knob for knob in candidate.config if knob[0] not in KNOBS])


class Layer:
    def __init__(self, templates: list[Template], trials: list[Trial], hardware: Hardware) -> None:
        self.usual, self._space = usual_blocks(templates), Space(templates[0])
        self._tried = {trial.candidate.id: trial.candidate for trial in trials}
        good = [(t.seconds, t.candidate) for t in trials if t.outcome == "ok" and t.seconds]
        self._standings = sorted(good, key=lambda entry: entry[0])
        self.measured = {blocks_of(c): seconds for seconds, c in reversed(self._standings)}
        """The best time with each pair of blocks."""
        self._hinted: dict[Blocks, list[tuple[float, int]]] = defaultdict(list)
        """For each pair in play, its points' hinted speeds and numbers, the fastest first."""
        if len(templates) == 1 and has_block_knobs(templates[0]):
            self._rank(hardware)

    def _rank(self, hardware: Hardware) -> None:
        template = self._space.template
        if not has_cpu_hints(template.name):
            return
        self._points = self._space.sample(np.random.default_rng(0), self._space.size)
        sizes = self._space.sizes(self._points)
        hints = hints_for(template.key, sizes, len(self._points), hardware)
        pairs = np.column_stack([sizes[name][:, -1] for name in KNOBS]).astype(int)
        narrow = pairs.max(axis=1) <= _WIDEST_BLOCK_IN_VECTORS * hardware.vector_bytes // 4
        in_play = hints.viable & narrow & (hints.speed > hints.speed.max() - _IN_PLAY)
        numbers = np.flatnonzero(in_play | (hints.viable & (pairs == self.usual).all(axis=1)))
        for number in numbers[np.argsort(-hints.speed[numbers], kind="stable")].tolist():
            inner, outer = pairs[number].tolist()
            self._hinted[inner, outer].append((float(hints.speed[number]), number))

    @property
    def is_guided(self) -> bool:
        """Whether hints can name the configs to try. Otherwise it needs an ordinary search."""
        return bool(self._hinted)

    @property
    def lacks_fallback(self) -> bool:
        return self._space.fallback().id not in self._tried

    def _estimate(self, pair: Blocks) -> float | None:
        """From the trials with the same output block or else from the best, scaled by the hints."""
        known = [other for other in self.measured if other in self._hinted]
        if pair not in self._hinted or not known:
            return None
        alike = [o for o in known if o[1] == pair[1]] or [min(known, key=self.measured.__getitem__)]
        speed = self._hinted[pair][0][0]
        return min(self.measured[o] * math.exp(self._hinted[o][0][0] - speed) for o in alike)

    def options(self, measured_only: bool) -> dict[Blocks, float]:
        """The expected seconds with each pair. The fallback's is always among them."""
        found = dict(self.measured)
        for pair in [*self.measured, self.usual] if measured_only else [*self._hinted]:
            estimate = self._estimate(pair)
            if estimate and found.get(pair, 0) < _BELIEVED_LOSS * estimate:
                found[pair] = estimate
        return {self.usual: max(found.values(), default=0)} | found

    def survey(self) -> list[Blocks]:
        """The most promising output blocks and the usual one, each with a likely input block."""
        best: dict[int, Blocks] = {}
        for pair in sorted(self._hinted, key=lambda p: (p[0] != p[1], -self._hinted[p][0][0])):
            best.setdefault(pair[1], pair)
        ranked = sorted(best.values(), key=lambda pair: -self._hinted[pair][0][0])
        floor = self._hinted[ranked[0]][0][0] - _WORTH_A_SURVEY
        pairs = [pair for pair in ranked[:_SURVEYED_BLOCKS] if self._hinted[pair][0][0] > floor]
        return [
            *dict.fromkeys(
                [*(self.usual if p[1] == self.usual[1] else p for p in pairs), self.usual]
            )
        ]

    def new_tilings(self, pair: Blocks, count: int) -> list[Candidate]:
        """Configs of the pair, so that its output block will have had so many tilings tried."""
        ranked = self._hinted.get(pair, [])
        tried = {_tiling(c) for c in self._tried.values() if blocks_of(c)[1] == pair[1]}
        likely = [n for speed, n in ranked[:count] if speed > ranked[0][0] - _WORTH_A_TRIAL]
        candidates = (self._space.candidate(self._points[number]) for number in likely)
        return [candidate for candidate in candidates if _tiling(candidate) not in tried]

    def carried_over(self, pair: Blocks) -> list[Candidate]:
        """The best tiling of the pair's output block, with its input block, if that is new."""
        best = next((c for _, c in self._standings if blocks_of(c)[1] == pair[1]), None)
        if best is None or blocks_of(best) == pair or pair not in self._hinted:
            return []
        config = [[n, kind, [-1, pair[0]] if n == KNOBS[0] else v] for n, kind, v in best.config]
        candidate = self._space.candidate(self._space.nearest(config))
        return [] if candidate.id in self._tried else [candidate]

    def rivals(self, pair: Blocks, factor: float) -> list[Blocks]:
        """Measured pairs with another output block, which take at most so many times as long."""
        own = self._estimate(pair) or math.inf
        fastest_last = sorted(self.measured, key=self.measured.__getitem__, reverse=True)
        others = {other[1]: other for other in fastest_last if other[1] != pair[1]}
        return [other for other in others.values() if self.measured[other] < factor * own]
