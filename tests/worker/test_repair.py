"""A damaged toolchain is installed anew. These are real ones, but of one small package."""

import shutil
import time

import pytest

from tunehub_worker import toolchains


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair")
    pins = toolchains.requirements("autotvm", "cpu", 13)[0].read_text().splitlines()
    (folder / "pins.txt").write_text(next(pin for pin in pins if pin.startswith("cloudpickle")))
    with pytest.MonkeyPatch.context() as patch:
        # Damage in place reaches the cache that uv links from.
        patch.setenv("UV_CACHE_DIR", str(folder / "uv"))
        patch.setattr(toolchains, "requirements", lambda *_: [folder / "pins.txt"])
        yield toolchains.managed("autotvm", "cpu", folder)


DAMAGE = {
    "a file is gone": lambda chain, module: module.unlink(),
    "a package is gone": lambda chain, module: shutil.rmtree(chain.find("cloudpickle-*")),
    "it is no environment": lambda chain, module: (chain.folder / "pyvenv.cfg").unlink(),
    "a file is changed": lambda chain, module: module.write_bytes(module.read_bytes()[::-1]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_found_and_mended(small, damage):
    module = small.find("cloudpickle/cloudpickle.py")
    sound, start = module.read_bytes(), time.time()
    assert not toolchains.repair(small, start)
    DAMAGE[damage](small, module)

    assert toolchains.repair(small, start)

    assert module.read_bytes() == sound
    assert not toolchains.repair(small, time.time())
    # Another worker, which failed on the same damage, learns that it is worth trying again.
    assert toolchains.repair(small, start)
