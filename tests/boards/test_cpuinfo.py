import random

import pytest

from tests.boards.emulated import Model
from tunehub_engines.runners.remote import cpuinfo

NAMES = {0xD03: "cortex-a53", 0xD08: "cortex-a72", 0xD0B: "cortex-a76", 0xFFF: "part-41-fff"}


@pytest.mark.parametrize("seed", range(20))
def test_every_core_is_in_the_cluster_of_its_kind(seed):
    draw = random.Random(seed)
    parts = draw.choices([*NAMES], k=draw.randint(1, 12))
    text = Model("", tuple(parts), "fp asimd").cpuinfo() + "Hardware\t: BCM2835\nSerial\t\t: 1\n"

    found = cpuinfo.clusters(text)

    assert {core: c.name for c in found for core in c.cores} == dict(
        enumerate(map(NAMES.get, parts))
    )
    assert len(found) == len(set(parts))
    assert all(cluster.flags == {"fp", "asimd"} for cluster in found)


def test_an_old_kernel_describes_all_cores_once():
    cores = "".join(f"processor\t: {number}\nBogoMIPS\t: 38.40\n\n" for number in range(2))
    text = (
        f"Processor\t: ARMv7\n{cores}Features\t: neon\nCPU implementer\t: 0x41\nCPU part\t: 0xc07\n"
    )

    assert cpuinfo.clusters(text) == [cpuinfo.Cluster("cortex-a7", {"neon"}, [0, 1])]
