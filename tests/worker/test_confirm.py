"""What a confirm round decides when the fallback cannot be a record, as for a GPU's shapes.

The verdicts and the times here are made up, so that each case is certain to come about.
"""

from types import SimpleNamespace

import pytest

from tunehub_core.trials import Candidate, Knob, Record, Template, Trial
from tunehub_worker.rounds.verdict import Finalist, Verdict

TEMPLATES = [
    Template(key=["untuned"], knobs=[], fallback=[], flop=1),
    Template(key=["sketch"], knobs=[Knob(name="k", kind="ot", values=[0])], fallback=None, flop=1),
]
PUBLISHED = Candidate(template="sketch", config=[["k", "ot", 0]])


def decide(seconds, error=None, **more):
    """The untuned build takes one second."""
    verdict = Verdict(
        SimpleNamespace(
            task=SimpleNamespace(templates=TEMPLATES),
            trials=[Trial(candidate=PUBLISHED, outcome="ok", seconds=seconds)],
            blocks=None,
            records=[Record(candidate=PUBLISHED, seconds=seconds, checks=[], is_fallback=False)],
        ),
        lambda _: 0,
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


def test_a_faster_config_that_is_not_published_is_not_called_beaten():
    template = Template(
        key=["tiles"],
        knobs=[Knob(name="k", kind="ot", values=[0, 1])],
        fallback=[["k", "ot", 0]],
        flop=1,
    )
    faster = Candidate(template="tiles", config=[["k", "ot", 1]])
    round_ = SimpleNamespace(task=SimpleNamespace(templates=[template]), trials=[], blocks=None)
    verdict = Verdict(round_, conversions=lambda candidate: candidate == faster)
    fallback = Finalist(verdict.fallback, seconds=1)

    result = verdict.result([fallback, Finalist(faster, seconds=0.5)], fallback, fused=True)

    assert [record.is_fallback for record in result.records] == [True]
    assert "speed-up of 2.00x by itself" in (result.note or "")


def test_estimated_times_are_called_so():
    assert "its times are estimates" in decide(0.5, estimated=True).note
    assert decide(0.5).note is None
