"""What one operator's blocks cost a model whose other layers keep theirs."""

from tunehub_core.layouts.blocks import (
    KNOBS,
    Blocks,
    Conversion,
    blocks_of,
    has_block_knobs,
    has_layout,
    offers_a_choice,
    output_shape,
    usual_blocks,
)
from tunehub_core.rounds import Task
from tunehub_core.trials import Candidate
from tunehub_worker.layouts.conversions import Conversions
from tunehub_worker.search.messages import Charges
from tunehub_worker.search.space import Space

# Where an output is added to another, that one is converted first, and the sum back again.
_OUTPUT_CONVERSIONS = 2


class Neighbours:
    """With no `blocks`, those of an untuned model, on which the shared log's records agree too."""

    def __init__(self, task: Task, conversions: Conversions, blocks: Blocks | None = None) -> None:
        self._conversions, self._templates = conversions, task.templates
        operator = task.operator
        self._conv = operator if has_layout(operator) and offers_a_choice(task.templates) else None
        self._blocks = blocks or usual_blocks(task.templates)

    def conversions(self, blocks: Blocks) -> list[Conversion]:
        """That of the input, and that of the output."""
        if not (conv := self._conv):
            return []
        return [
            Conversion(conv.input, conv.dtype, self._blocks[0], blocks[0]),
            Conversion(
                output_shape(conv), conv.out_dtype or conv.dtype, blocks[1], self._blocks[1]
            ),
        ]

    def _seconds(self, blocks: Blocks) -> list[float]:
        sides = zip(self.conversions(blocks), (1, _OUTPUT_CONVERSIONS), strict=False)
        return [self._conversions.seconds(conversion) * times for conversion, times in sides]

    def seconds(self, candidate: Candidate) -> float:
        return sum(self._seconds(blocks_of(candidate)))

    def _possible(self, side: int) -> list[int]:
        found = set()
        for template in self._templates:
            found.add(usual_blocks([template])[side])
            if has_block_knobs(template):
                found.update(Space(template).innermost(KNOBS[side]))
        return sorted(found)

    def measure_typical(self) -> None:
        """One conversion on each side, to a block that is twice as large or comes nearest."""
        if self._conv:
            inner, outer = (
                min(self._possible(side), key=lambda b: (b == own, abs(b - 2 * own)))
                for side, own in enumerate(self._blocks)
            )
            self._conversions.measure(self.conversions((inner, outer)))

    def charges(self) -> Charges:
        if not self._conv:
            return Charges()
        inner, outer = ({b: self._seconds((b, b))[n] for b in self._possible(n)} for n in (0, 1))
        return Charges(input=inner, output=outer)
