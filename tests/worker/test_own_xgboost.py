"""Installing TuneHub, and starting a worker, leave the XGBoost of the user's environment alone."""

import subprocess
import sys
import tomllib
from collections import Counter
from importlib import metadata
from pathlib import Path

from tunehub_worker import own_xgboost


def test_no_dependency_has_the_files_of_another_distribution():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert not [name for name in project["dependencies"] if name.startswith("xgboost")]

    installed = {each.name: each for each in metadata.distributions()}.values()
    owners = Counter(file for each in installed for file in {*map(str, each.files or [])})
    assert [file for file, count in owners.items() if count > 1] == []


def test_one_that_the_environment_has_is_used(tmp_path):
    assert own_xgboost.folder_for_search(tmp_path, None) is None
    assert [*tmp_path.iterdir()] == []


def environment_with(version, folder, monkeypatch):
    """As far as looking for distributions goes."""
    (folder / f"xgboost-{version}.dist-info").mkdir()
    (folder / f"xgboost-{version}.dist-info/METADATA").write_text(
        f"Name: xgboost\nVersion: {version}"
    )
    monkeypatch.setattr(sys, "path", [str(folder)])


def test_beside_an_old_one_the_search_gets_its_own(tmp_path, monkeypatch):
    environment_with("1.5.2", tmp_path, monkeypatch)

    folder = own_xgboost.folder_for_search(tmp_path / "cache", None)

    fit = "import xgboost as x; x.train({}, x.DMatrix([[0.0], [1.0]], label=[0, 1]), 1)"
    subprocess.run([sys.executable, "-S", "-c", fit], env={"PYTHONPATH": folder}, check=True)


def test_where_none_can_be_had_the_worker_says_so_and_goes_on(tmp_path, monkeypatch, caplog):
    environment_with("1.5.2", tmp_path, monkeypatch)

    assert own_xgboost.folder_for_search(tmp_path / "cache", wheels=tmp_path) is None
    assert "without its cost model" in caplog.text
