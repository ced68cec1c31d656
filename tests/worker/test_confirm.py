"""What a confirm round decides when the fallback cannot be a record, as for a GPU's shapes.

The verdicts and the times here are made up, so that each case is certain to come about.
"""

from types import SimpleNamespace

import pytest

from tunehub_core.trials import Candidate, Knob, Record, Template, Trial
from tunehub_worker.rounds.verdict import Finalist, Verdict
from tunehub_worker.search.blocks import Neighbours

TEMPLATES = [
    Template(key=["untuned"], knobs=[], fallback=[], flop=1),
    Template(key=["sketch"], knobs=[Knob(name="k", kind="ot", values=[0])], fallback=None, flop=1),
]
PUBLISHED = Candidate(template="sketch", config=[["k", "ot", 0]])


def decide(seconds, error=None, **more):
    """The untuned build takes one second."""
    verdict = Verdict(
        SimpleNamespace(
            task=SimpleNamespace(engine="autotvm", templates=TEMPLATES),
            trials=[Trial(candidate=PUBLISHED, outcome="ok", seconds=seconds)],
            records=[Record(candidate=PUBLISHED, seconds=seconds, checks=[], is_fallback=False)],
        ),
        Neighbours(),
    )
    finalists = [
        Finalist(verdict.fallback, failure=Exception("not a record")),
        Finalist(PUBLISHED, failure=error and Exception(error), seconds=seconds),
    ]
    return verdict.result(finalists, Finalist(None, seconds=1), fused=True, **more)


@pytest.mark.parametrize(("seconds", "stays"), [(0.5, True), (2, False)])
def test_a_published_record_stays_only_if_it_beats_the_untuned_build(seconds, stays):
    result = decide(seconds)

    assert [record.candidate for record in result.records] == [PUBLISHED] * stays
    assert (PUBLISHED in [rejection.candidate for rejection in result.rejections]) != stays
    assert (result.error is None) == stays


def test_the_error_names_the_fault_of_the_config_and_not_the_fallbacks():
    assert decide(0.5, "outputs are wrong").error.endswith("verification: outputs are wrong")


def blocked(inner, outer):
    config = [["tile_ic", "sp", [-1, inner]], ["tile_oc", "sp", [-1, outer]]]
    return Candidate(template="conv2d_NCHWc.x86", config=config)


@pytest.mark.parametrize(
    ("fallback", "rival", "seconds", "is_fallback", "note"),
    [
        ((16, 12), (8, 12), 0.5, True, "speed-up of 2.00x by itself"),
        ((12, 12), (16, 12), 1.2, False, "Alone it is slower"),
    ],
    ids=["faster, with a conversion", "slower, and saves one"],
)
def test_a_config_is_judged_with_its_conversions(fallback, rival, seconds, is_fallback, note):
    template = Template(
        key=["conv2d_NCHWc.x86"], knobs=[], fallback=blocked(*fallback).config, flop=1
    )
    round_ = SimpleNamespace(
        task=SimpleNamespace(engine="autotvm", templates=[template]), trials=[]
    )
    verdict = Verdict(round_, Neighbours(blocks=(16, 12), conversion_seconds=(0.6, 0.6)))
    finalists = [Finalist(verdict.fallback, seconds=1), Finalist(blocked(*rival), seconds=seconds)]

    result = verdict.result(finalists, finalists[0], fused=True)

    assert [record.is_fallback for record in result.records] == [is_fallback]
    assert note in result.note


def test_estimated_times_are_called_so():
    assert "its times are estimates" in decide(0.5, estimated=True).note
    assert decide(0.5).note is None
