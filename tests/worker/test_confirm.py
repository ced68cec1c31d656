"""What a confirm round decides when the fallback cannot be a record, as for a GPU's shapes.

No CPU brings that about, so the verdicts and the times here are made up.
"""

from types import SimpleNamespace

import pytest

from tunehub_core.rounds import Rejection
from tunehub_core.trials import Candidate, Knob, Record, Template, Trial
from tunehub_worker.rounds import confirm

TEMPLATES = [
    Template(key=["untuned"], knobs=[], fallback=[], flop=1),
    Template(key=["sketch"], knobs=[Knob(name="k", kind="ot", values=[0])], fallback=None, flop=1),
]
PUBLISHED = Candidate(template="sketch", config=[["k", "ot", 0]])


def decide(seconds, error=None):
    """The untuned build takes one second."""

    class MadeUp(confirm._Confirmation):
        def _verify(self, finalists):
            for finalist in (f for f in finalists if f.candidate):
                finalist.error = error if finalist.candidate == PUBLISHED else "not a record"
                if finalist.error:
                    self._rejections.append(
                        Rejection(candidate=finalist.candidate, reason=finalist.error)
                    )

        def _race(self, finalists):
            for finalist in finalists:
                finalist.seconds = seconds if finalist.candidate else 1

    round_ = SimpleNamespace(
        task=SimpleNamespace(subject={}, templates=TEMPLATES),
        trials=[Trial(candidate=PUBLISHED, outcome="ok", seconds=seconds)],
        records=[Record(candidate=PUBLISHED, seconds=seconds, checks=[], is_fallback=False)],
        seconds=10,
    )
    return MadeUp(SimpleNamespace(station=None, round=round_)).run()


@pytest.mark.parametrize(("seconds", "stays"), [(0.5, True), (2, False)])
def test_a_published_record_stays_only_if_it_beats_the_untuned_build(seconds, stays):
    result = decide(seconds)

    assert [record.candidate for record in result.records] == [PUBLISHED] * stays
    assert (PUBLISHED in [rejection.candidate for rejection in result.rejections]) != stays
    assert (result.error is None) == stays


def test_the_error_names_the_fault_of_the_config_and_not_the_fallbacks():
    assert decide(0.5, "outputs are wrong").error.endswith("verification: outputs are wrong")
