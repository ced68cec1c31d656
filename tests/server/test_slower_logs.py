"""What a job gives when its model's check finds the log slower. The times are made up."""

import itertools
import json

import pytest

from tests.faults.scripted import ScriptedWorker
from tests.support.logged import entries

TEMPLATE = "dense_pack.x86"
GOOD = {
    "warnings": 0,
    "untuned_warnings": 2,
    "same_output": True,
    "max_difference": 0,
    "max_output": 1,
    "untuned_ms": 10,
    "layout_changes": 0,
    "untuned_layout_changes": 0,
}
_devices = itertools.count()


def record(name, seconds):
    candidate = {"template": TEMPLATE, "config": [["k", "ot", name]]}
    return {"candidate": candidate, "seconds": seconds, "checks": [], "is_fallback": seconds == 1}


def key(rows):
    return [TEMPLATE, *(["TENSOR", [n, 8], "float32"] for n in (rows, 8)), None, "float32"]


class Played:
    """A model's job with a dense layer for each of `gains`, which are by its count of rows."""

    def __init__(self, hub, model, gains, sizes=1):
        self.hub, self.device = hub, f"llvm-slower-{next(_devices)}"
        self.worker = ScriptedWorker(hub, self.device)
        inputs = [f"x={n + 1}x16x28x28" for n in range(sizes)]
        answer = hub.http.post(
            "/v1/models",
            content=model.read_bytes(),
            params={"device": self.device, "input_shape": inputs},
            headers={"Content-Type": "application/octet-stream"},
        )
        assert answer.is_success, answer.text
        self.id = answer.json()["id"]
        while (round_ := self.worker.take())["kind"] != "check":
            self.worker.end(round_, **self._result(round_, gains))
        self.round = round_
        self.labels = {w.operator.input[0]: w.label for w in self.job.workloads}

    def _result(self, round_, gains):
        if round_["kind"] == "extract":
            return {"extracted": [{"key": key(rows), "seconds": 1} for rows in gains]}
        rows = round_["task"]["operator"]["input"][0]
        fallback = record("fallback", 1)
        best = fallback if gains[rows] == 1 else record("tuned", 1 / gains[rows])
        return {
            "plan": {"templates": [{"key": key(rows), "knobs": [], "fallback": [], "flop": 1}]},
            "search": {"exhausted": True},
            "confirm": {"records": [best], "fallback": fallback, "fallback_seconds": 1},
        }[round_["kind"]]

    @property
    def job(self):
        return self.hub.client.job(self.id)

    def size(self, tuned_ms, kernels=None, **more):
        """`kernels` has the time of each layer with the log, where it takes 1 without."""
        rows = [
            {"label": self.labels[n], "kind": "operator", "untuned_ms": 1, "tuned_ms": ms}
            for n, ms in (kernels or {}).items()
        ]
        return GOOD | {"tuned_ms": tuned_ms, "kernels": rows} | more

    def check(self, first, *more):
        """Gives the layers that are still tuned."""
        self.worker.end(self.round, checks=[first, *more])
        if not self.job.finished:
            self.round = self.worker.take()
        return {w.operator.input[0] for w in self.job.workloads if w.status == "tuned"}


@pytest.fixture
def play(hub, models):
    return lambda gains, sizes=1: Played(hub, models["classifier"], gains, sizes)


@pytest.mark.parametrize(("tuned_ms", "spread"), [(10.15, 0), (11, 0.1)])
def test_noise_takes_no_record(play, tuned_ms, spread):
    played = play({1: 1.1})

    assert played.check(played.size(tuned_ms, {1: 1.2}, spread=spread)) == {1}
    assert (played.job.state, played.job.model.check.slower) == ("succeeded", False)


def test_a_log_of_only_fallbacks_is_not_slower(play):
    played = play({1: 1})

    played.check(played.size(10.37))

    assert (played.job.state, played.job.model.check.slower) == ("succeeded", False)


def test_a_much_faster_record_outlasts_one_slow_reading(play):
    played = play({1: 3.2})

    assert played.check(played.size(12, {1: 1.5})) == {1}
    assert played.check(played.size(5, {1: 0.3})) == {1}
    assert played.job.state == "succeeded"


def test_the_least_promising_records_go_first_and_each_says_why(play):
    played = play({1: 1.1, 2: 1.1, 3: 3.2})
    slower = played.size(12, {1: 1.5, 2: 0.9, 3: 1.5})

    assert [played.check(slower) for _ in range(3)] == [{2, 3}, {3}, set()]
    assert played.round["log"] == played.hub.client.job_log(played.id)
    played.check(slower)

    assert played.job.state == "succeeded"
    assert [e["config"]["entity"][0][2] for e in entries(played.round["log"])] == ["fallback"] * 3
    reason = played.job.workloads[2].reason
    assert "speed-up of 3.20x by itself" in reason
    assert "took 12 ms with the log and 10 ms without" in reason
    assert json.dumps("fallback") not in played.hub.client.device_log(played.device)


def test_a_size_loses_only_its_own_records(play):
    played = play({1: 1.1, 2: 1.1, 3: 1.1}, sizes=2)
    sizes = played.size(8, {1: 0.7, 3: 0.9}), played.size(12, {2: 1.5, 3: 1.5})

    assert [played.check(*sizes) for _ in range(2)] == [{1, 3}, {1, 3}]
    assert played.job.state == "partial"
    assert played.job.model.reason.startswith("At x=2x16x28x28: The model is slower")


def test_each_size_needs_two_slow_races_of_its_own(play):
    played = play({1: 3.2, 2: 3.2}, sizes=2)
    first, second = played.size(12, {1: 1.5}), played.size(12, {2: 1.5})

    assert played.check(first, played.size(5, {2: 0.3})) == {1, 2}
    assert played.check(first, second) == {2}


@pytest.mark.parametrize("wrong", [{"same_output": False}, {"matches_onnxruntime": False}])
def test_a_wrong_output_fails_the_job_at_once(play, wrong):
    played = play({1: 1.1}, sizes=2)

    played.check(played.size(12, {1: 1.5}), played.size(12, **wrong))

    assert (played.job.state, played.job.model.is_wrong) == ("failed", True)
    assert "no log is given" in played.job.model.reason
    assert played.hub.http.get(f"/v1/jobs/{played.id}/log").status_code == 409
