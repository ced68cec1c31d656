"""Which package may import which, and what the two wheels install."""

import ast
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tunehub_worker.toolchains import uv

ROOT = Path(__file__).parents[2]
BELOW = {
    "apply/tunehub_apply": set(),
    "core/tunehub_core": {"tunehub_apply"},
    "server/tunehub_server": {"tunehub_apply", "tunehub_core"},
    "worker/tunehub_engines": {"tunehub_apply"},
    "worker/tunehub_worker": {"tunehub_apply", "tunehub_core", "tunehub_engines"},
}


def imports_of(*paths):
    """`from a import b` counts as a.b. Relative imports are left out."""
    assert paths
    found = set()
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


def packages_used_by(folder):
    return {name.partition(".")[0] for name in imports_of(*(ROOT / folder).rglob("*.py"))}


@pytest.mark.parametrize("folder", BELOW)
def test_a_package_imports_only_those_below_it(folder):
    ours = {name for name in packages_used_by(folder) if name.startswith("tunehub")}

    assert ours - {Path(folder).name} <= BELOW[folder]


def test_a_build_needs_only_tvm_and_numpy():
    others = packages_used_by("apply/tunehub_apply") - sys.stdlib_module_names

    assert others <= {"numpy", "tvm", "tvm_ffi"}


def test_only_the_entry_point_imports_a_command():
    from tunehub._cli import app

    apps = [app, *(group.typer_instance for group in app.registered_groups)]
    commands = {
        command.callback.__module__ for each in apps for command in each.registered_commands
    }
    assert "tunehub._cli.tune" in commands
    client = ROOT / "client/tunehub"
    for path in set(client.rglob("*.py")) - {client / "__main__.py", client / "_cli/__init__.py"}:
        barred = commands if path.parent.name == "_cli" else {"tunehub._cli"}
        starts = tuple(f"{module}." for module in barred)
        assert not [name for name in imports_of(path) if f"{name}.".startswith(starts)], path


def test_the_wheels_share_no_file_and_tunehub_uses_its_own_apply(tmp_path):
    names = []
    for project in (ROOT, ROOT / "apply"):
        uv("build", "--quiet", "--wheel", "--out-dir", tmp_path / project.name, project)
        with zipfile.ZipFile(*(tmp_path / project.name).glob("*.whl")) as wheel:
            names.append(set(wheel.namelist()))
            wheel.extractall(tmp_path / "site")
    assert not set.intersection(*names)

    for package in ("tunehub", "tunehub_worker.hardware", "tunehub_server.http.downloads"):
        script = f"import {package}, tunehub_apply; print(tunehub_apply.__file__)"
        found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "site")
        assert Path(found.decode().strip()).is_relative_to(tmp_path / "site/tunehub_core")
