"""Decides, pass by pass, what each layer should try next, and in the end which blocks it gets."""

import itertools
import math

from tunehub_core.layouts.blocks import Blocks, Conversion
from tunehub_core.rounds import LayoutRound, Wish
from tunehub_core.trials import Candidate
from tunehub_worker.layouts import solver
from tunehub_worker.layouts.conversions import Conversions
from tunehub_worker.layouts.layer import Layer
from tunehub_worker.layouts.solver import Choice

_SURVEYED_TILINGS = 2
# The tilings that a layer with the average share of the time tries with its chosen output block.
_USUAL_TILINGS, _FEWEST_TILINGS, _MOST_TILINGS = 5, 3, 10
# Another output block that comes this close gets half as many.
_CLOSE = 1.15
_MOST_PASSES = 5


class Pass:
    def __init__(
        self, spec: LayoutRound, layers: dict[int, Layer], conversions: Conversions
    ) -> None:
        self._spec, self._layers, self._conversions = spec, layers, conversions
        self._left = {layer.id: layer.trials_left for layer in spec.layers}

    def _choose(self, is_last: bool) -> Choice:
        """Before the last choice, a layer that may still be measured offers untried pairs too."""
        graph, choice = self._spec.graph, {n: layer.usual for n, layer in self._layers.items()}
        options = {
            number: layer.options(measured_only=is_last or self._left[number] == 0)
            for number, layer in self._layers.items()
        }

        def decide() -> list[Conversion]:
            choice.update(solver.solve(graph, options, self._conversions.seconds) or {})
            return [conversion for conversion, _ in solver.conversions_of(graph, choice)]

        self._conversions.settle(decide)
        return choice

    def _wish(
        self, number: int, blocks: Blocks, configs: list[Candidate], share: float = 1
    ) -> Wish:
        """`share` is the most that it may take of a budget that the job has set."""
        configs = list({config.id: config for config in configs}.values())
        trials, left = len(configs) + self._layers[number].lacks_fallback, self._left[number]
        trials = trials if left is None else min(trials, math.ceil(left * share))
        return Wish(blocks=blocks, configs=configs, trials=trials)

    def _survey(self, number: int) -> Wish:
        layer = self._layers[number]
        if not layer.is_guided:
            return Wish(blocks=layer.usual, trials=None)
        tilings = [layer.new_tilings(pair, _SURVEYED_TILINGS) for pair in layer.survey()]
        in_turns = [c for turn in itertools.zip_longest(*tilings) for c in turn if c]
        return self._wish(number, layer.usual, in_turns, share=0.5)

    def _refine(self, number: int, blocks: Blocks, share: float) -> Wish:
        """`share` is the layer's part of the time, where 1 is the average layer's."""
        layer = self._layers[number]
        if not layer.is_guided:
            return Wish(blocks=blocks, trials=0)
        count = min(max(round(_USUAL_TILINGS * share**0.5), _FEWEST_TILINGS), _MOST_TILINGS)
        configs = layer.carried_over(blocks) + layer.new_tilings(blocks, count)
        if self._spec.passes == 1:
            for rival in layer.rivals(blocks, _CLOSE):
                configs += layer.new_tilings(rival, (count + 1) // 2)
        return self._wish(number, blocks, configs)

    def _refinements(self) -> dict[int, Wish]:
        choice, calls = self._choose(is_last=False), self._spec.graph.calls
        seconds = {
            n: min(layer.measured.values(), default=0) * calls[n]
            for n, layer in self._layers.items()
        }
        average = sum(seconds.values()) / len(seconds) or 1
        wishes = {n: self._refine(n, choice[n], seconds[n] / average) for n in choice}
        if any(wish.trials for wish in wishes.values()):
            return wishes
        # What is left of a budget that the job has set goes to an ordinary search.
        return {n: Wish(blocks=choice[n], trials=self._left[n] or 0) for n in choice}

    def wishes(self) -> dict[int, Wish]:
        """The choice is final when none of them asks for a trial."""

        def is_open(wishes: dict[int, Wish]) -> bool:
            return any(wish.trials != 0 for wish in wishes.values())

        if self._spec.passes == 0 and is_open(found := {n: self._survey(n) for n in self._layers}):
            return found
        if self._spec.passes < _MOST_PASSES and is_open(found := self._refinements()):
            return found
        choice = self._choose(is_last=True)
        last_call = self._spec.passes == _MOST_PASSES
        return {
            n: Wish(blocks=choice[n], trials=(self._left[n] or 0) if last_call else 0)
            for n in choice
        }
