"""The replay and the prior, on a log of a real template with made-up times."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.replay import budgets, logs, train
from benchmarks.replay.folds import fold_of, not_having_seen
from tunehub_core.trials import Template
from tunehub_worker.search import prior
from tunehub_worker.search.space import Space

TARGET = "cuda -arch=sm_86"
CONFIGS = 150


def key_of(channels):
    shapes = [1, channels, 14, 14], [channels, channels, 3, 3]
    tensors = [["TENSOR", shape, "float32"] for shape in shapes]
    return ["conv2d_nchw.cuda", *tensors, [1, 1], [1, 1, 1, 1], [1, 1], "float32"]


def lines_of(template):
    """The nearer to 64 threads a config is, the faster."""
    space, (name, *arguments) = Space(template), template.key
    for point in space.sample(np.random.default_rng(0), CONFIGS):
        config = space.candidate(point).config
        threads = np.prod([sizes[2] for _, _, sizes in config[:3]])
        seconds = 1e-4 * (1 + abs(np.log2(threads / 64)))
        record = {"input": [TARGET, name, arguments, {}], "config": {"entity": config}}
        yield json.dumps(record | {"result": [[seconds], 0, 0, 0]})


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    keys = {fold_of(key): key for key in map(key_of, range(16, 136, 8))}
    asked = json.dumps([[TARGET, key] for key in keys.values()])
    described = logs.tvm_scripts(folder).script("describe.py", stdin=asked)
    lines = [line for d in described for line in lines_of(Template.model_validate(d["template"]))]
    (folder / "card.log").write_text("\n".join(["Tuning a card", "", *lines]), "utf-8-sig")
    return folder / "card.log"


def replay(log, *options):
    command = [sys.executable, "-m", "benchmarks.replay", log, "--folder", log.parent, *options]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_the_search_beats_chance(log):
    done = replay(log, "--json", "--runs", "1", "--tuners", "tunehub", "random")

    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)["conv2d_nchw.cuda"]
    assert figures["tunehub"]["top10"] > figures["random"]["top10"]
    assert figures["tunehub"]["trials"] < figures["random"]["trials"]
    assert "1 lines that are no trials" in done.stderr


def test_a_file_with_no_trials_is_named(tmp_path):
    (tmp_path / "notes.log").write_text("Tuning a card\n")

    done = replay(tmp_path / "notes.log")

    assert done.returncode
    assert "notes.log has no trial" in done.stderr


def test_the_prior_gives_what_xgboost_would_and_can_leave_out_a_layer_and_a_device(log):
    scored, *others = workloads = logs.read(log, log.parent)
    hints, key = scored.hints(), scored.template.key

    trained = train.train({"card": workloads})

    unseen = not_having_seen(trained, key, "another.log")
    features = trained.features.tolist()
    examples = [e for e in train.examples_of(workloads) if e[0] != fold_of(key)]
    expected = train.forest(examples, features).inplace_predict(prior.inputs(hints, features))
    assert len(examples) == len(others)
    assert expected.std() > 0.01
    np.testing.assert_allclose(unseen.missed(hints), expected, atol=1e-5)
    assert not not_having_seen(trained, key, "CARD.log").missed(hints).any()


def test_the_shipped_prior_is_small_and_has_only_features_that_the_hints_give(log):
    hints = logs.read(log, log.parent)[0].hints()

    assert prior.FILE.stat().st_size < 2**20
    assert set(prior.shipped().features) <= {*hints.derived, "speed"}


def test_a_replayed_search_stops_as_the_service_would():
    seconds = [9, 8, 7.9, 7, *[7] * 20]

    assert budgets.stop(seconds, fewest=2, patience=1) == 3
    assert budgets.stop(seconds, fewest=2, patience=3) == 7
    assert budgets.stop(seconds, fewest=12, patience=3) == 12
