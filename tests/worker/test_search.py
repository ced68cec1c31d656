"""The search, on made-up spaces and costs."""

import math

import numpy as np
import pytest

from tunehub_core.trials import Candidate, Knob, Template, Trial
from tunehub_worker.search.hints import NoHints, hints_for
from tunehub_worker.search.messages import Hardware, SearchState
from tunehub_worker.search.space import Space
from tunehub_worker.search.strategy import propose

SIZES = [[-1, 2**n] for n in range(8)]


def template(knobs, name="made_up"):
    return Template(
        key=[name],
        knobs=[Knob(name=f"k{n}", kind="sp", values=SIZES, extent=128) for n in range(knobs)],
        fallback=[[f"k{n}", "sp", [128, 1]] for n in range(knobs)],
        flop=1,
    )


def bowl(candidate):
    return 1 + sum(abs(math.log2(value[-1]) - 5) for _, _, value in candidate.config)


def search(templates, budget, cost=bowl, seed=0, **options):
    trials = []
    while len(trials) < budget:
        fields = {"pending": [], "seeds": [], "hardware": Hardware(), "count": 3} | options
        batch = propose(SearchState(templates=templates, trials=trials, random_seed=seed, **fields))
        if not batch:
            break
        trials += [Trial(candidate=c, outcome="ok", seconds=cost(c)) for c in batch]
    return trials


def test_the_fallback_comes_first_and_a_small_space_is_tried_once_through():
    trials = search([template(2)], 1000)

    assert trials[0].candidate.config == [["k0", "sp", [-1, 1]], ["k1", "sp", [-1, 1]]]
    assert sorted(trial.candidate.index for trial in trials) == list(range(64))


def test_the_cost_model_finds_better_configs_than_the_search_without_it():
    def best(use_model):
        runs = (search([template(6)], 45, seed=seed, use_model=use_model) for seed in range(3))
        return sum(min(trial.seconds for trial in trials) for trials in runs)

    assert best(True) < 0.75 * best(False)


def test_a_slower_template_gets_few_trials():
    def cost(candidate):
        return 3 if candidate.template == "slow" else 1

    trials = search([template(3, "slow"), template(3, "fast")], 45, cost)

    assert 4 <= sum(trial.candidate.template == "slow" for trial in trials) <= 6


@pytest.mark.parametrize("in_a_hurry", [False, True])
def test_a_seed_goes_before_the_fallback_only_in_a_hurry(in_a_hurry):
    seed = Candidate(template="made_up", config=[["k0", "sp", [-1, 32]], ["k1", "sp", [-1, 8]]])
    usual = [Space(template(2)).fallback().config, seed.config]

    trials = search([template(2)], 3, seeds=[seed], in_a_hurry=in_a_hurry)

    assert [t.candidate.config for t in trials[:2]] == (usual[::-1] if in_a_hurry else usual)


def test_a_seed_from_another_shape_is_tried_next_and_pending_configs_never():
    seed = Candidate(template="made_up", config=[["k0", "sp", [3, 28]], ["k1", "sp", [-1, 512]]])
    pending = [Space(template(2)).fallback()]

    trials = search([template(2)], 1000, seeds=[seed], pending=pending)

    assert trials[0].candidate.config == [["k0", "sp", [-1, 32]], ["k1", "sp", [-1, 128]]]
    assert len(trials) == 63


def test_hints_that_do_not_fit_a_template_are_reported():
    with pytest.warns(NoHints, match="dense_pack.x86 is searched without hints.*tile_y"):
        assert len(search([template(2, "dense_pack.x86")], 3)) == 3


def sketch_speed(summed_channels, channels=1, rows=1, place=3):
    """Of a 3x3 convolution whose innermost tile is channels x rows x 8."""
    sizes = {
        "spatial0": [1, 1, 1, 1],
        "spatial1": [64 // channels, 1, 1, channels],
        "spatial2": [32 // rows, 1, 1, rows],
        "spatial3": [4, 1, 1, 8],
        "reduce0": [1, summed_channels],
        "reduce1": [1, 3],
        "reduce2": [1, 3],
        "unroll0": [64],
        "place0": [place],
    }
    arrays = {name: np.array([size], float) for name, size in sizes.items()}
    return hints_for(["sketch.ssssrrr0"], arrays, 1, Hardware()).speed[0]


def test_sketch_hints_tell_a_depthwise_convolution_from_a_full_one():
    assert sketch_speed(64, channels=4) > sketch_speed(64, rows=4)
    assert sketch_speed(1, channels=4) < sketch_speed(1, rows=4)
    assert sketch_speed(64) - sketch_speed(64, place=-1) < 0.01
    assert sketch_speed(1) - sketch_speed(1, place=-1) > 0.1
