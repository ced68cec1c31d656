"""Choosing blocks, on made-up times, so that each case is certain to come about."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunehub_core.layers import parse_layer
from tunehub_core.layouts.blocks import blocks_of, output_shape
from tunehub_core.layouts.graph import INPUT, OUTPUT, Graph, Side, Tensor
from tunehub_core.layouts.guess import guess_graph
from tunehub_core.trials import Candidate, Knob, Template
from tunehub_worker.layouts.solver import conversions_of, solve
from tunehub_worker.rounds.verdict import Finalist, Verdict

BLOCKS = (4, 8, 16)


def random_graph(random, layers):
    """Each output has a few readers, some of which add it to their own or join it."""

    def tensor(source):
        sides = [Side(n, side) for n in range(layers) for side in (INPUT, OUTPUT) if n != source]
        readers = [[None, *sides][n] for n in random.choice(len(sides) + 1, 2, replace=False)]
        joined = 96 if random.random() < 0.2 else None
        shape = (1, int(random.choice([24, 48])), 7, 7)
        return Tensor(
            shape=shape, dtype="float32", source=source, readers=readers, joined_channels=joined
        )

    calls = {n: int(random.integers(1, 4)) for n in range(layers)}
    return Graph(calls=calls, tensors=[tensor(source) for source in [None, *calls]])


@pytest.mark.parametrize("seed", range(12))
def test_the_solver_finds_what_trying_every_choice_finds(seed):
    random = np.random.default_rng(seed)
    graph, pairs = random_graph(random, 4), [*itertools.product(BLOCKS, BLOCKS)]
    options = {
        n: {pairs[p]: random.uniform(1, 2) * 1e-3 for p in random.choice(9, 5, replace=False)}
        for n in graph.calls
    }

    def seconds(conversion):
        return (1 + conversion.source + 2 * conversion.result) * conversion.shape[1] * 1e-6

    def total(choice):
        kernels = sum(options[n][pair] * graph.calls[n] for n, pair in choice.items())
        return kernels + sum(seconds(c) * times for c, times in conversions_of(graph, choice))

    best = min(total(dict(enumerate(picks))) for picks in itertools.product(*options.values()))
    assert total(solve(graph, options, seconds)) == pytest.approx(best, rel=0.003)


def meetings(*layers):
    graph = guess_graph([parse_layer(f"conv2d:{layer}") for layer in layers])
    return {(t.source, *r) for t in graph.tensors for r in t.readers if r and t.source is not None}


def test_a_residual_block_and_a_pooled_input_are_guessed():
    found = meetings(
        "1x3x32x32,16x3x3x3,padding=1",
        "1x16x32x32,96x16x1x1",
        "1x96x32x32,16x96x1x1",
        "1x16x16x16,8x16x1x1",
    )

    assert found == {(0, 1, INPUT), (1, 2, INPUT), (2, 1, INPUT), (2, 0, OUTPUT), (2, 3, INPUT)}


def test_a_concatenation_is_guessed():
    found = meetings("1x8x9x9,16x8x1x1", "1x8x9x9,24x8x3x3,padding=1", "1x40x9x9,32x40x1x1")

    assert found == {(0, 2, INPUT), (1, 0, OUTPUT)}


def test_layers_that_cannot_meet_are_left_alone():
    assert meetings("1x8x9x9,16x8x1x1", "1x12x20x20,24x12x1x1") == set()


WIDTHS = st.sampled_from([8, 16, 24, 32])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(WIDTHS, st.sampled_from([1, 2])), min_size=2, max_size=12))
def test_no_meeting_in_a_chain_is_overlooked(steps):
    shape, chain = (1, 3, 256, 256), []
    for width, stride in steps:
        size = "x".join(map(str, shape))
        chain.append(parse_layer(f"conv2d:{size},{width}x{shape[1]}x1x1,stride={stride}"))
        shape = output_shape(chain[-1])
    named = [layer for n, layer in enumerate(chain) if layer not in chain[:n]]

    tensors = guess_graph(named).tensors

    guessed = {(t.source, reader) for t in tensors for reader in t.readers}
    for first, second in itertools.pairwise(map(named.index, chain)):
        assert (first, Side(second, INPUT)) in guessed


def blocked(block):
    config = [[name, "sp", [-1, block]] for name in ("tile_ic", "tile_oc")]
    return Candidate(template="conv2d_NCHWc.x86", config=config)


@pytest.mark.parametrize(("conversions", "shared"), [(0.2, 32), (0.6, 16)])
def test_a_shared_record_leaves_the_usual_blocks_only_to_gain_more_than_it_costs(
    conversions, shared
):
    values = [[-1, 8], [-1, 16], [-1, 32]]
    knobs = [Knob(name=n, kind="sp", values=values, extent=32) for n in ("tile_ic", "tile_oc")]
    template = Template(key=["conv2d_NCHWc.x86"], knobs=knobs, fallback=blocked(16).config, flop=1)
    round_ = SimpleNamespace(
        task=SimpleNamespace(templates=[template]), trials=[], records=[], blocks=(8, 8)
    )
    verdict = Verdict(round_, lambda c: 0 if blocks_of(c) == (16, 16) else conversions)
    times = [(verdict.fallback, 1), (blocked(32), 0.5), (blocked(8), 1.1)]
    finalists = [Finalist(candidate, seconds=seconds) for candidate, seconds in times]

    result = verdict.result(finalists, finalists[0], fused=True)

    assert [blocks_of(record.candidate) for record in result.records] == [(shared, shared)]
    assert [record.candidate for record in result.chosen] == [blocked(8)]
