import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tunehub_worker.toolchains import uv


@pytest.fixture(scope="session")
def old_python(toolchain, made_once):
    """Python 3.8 with TVM, and without TuneHub.

    TVM's wheel is tagged for later Pythons, but it calls its library through ctypes and so runs.
    """
    search = [find_uv_bin(), "python", "find", "--no-project", "--no-python-downloads", "3.8"]
    found = subprocess.run(search, capture_output=True, text=True)
    if found.returncode:
        pytest.skip("needs python3.8 on PATH")

    def install(folder):
        pins = Path(__file__).with_name("python38-requirements.txt")
        uv("venv", "--quiet", "--python", found.stdout.strip(), folder)
        uv("pip", "install", "--quiet", "--python", folder / "bin/python", "-r", pins)
        (folder / "lib/python3.8/site-packages/tvm").symlink_to(toolchain().find("tvm"))

    return made_once("python38", install) / "bin/python"
