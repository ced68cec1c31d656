"""Programs that were written for the last release go on working."""

from pathlib import Path

from tests.support.public_surface import REQUIRED, surface

RELEASED = set((Path(__file__).parents[1] / "data/public_surface.txt").read_text().splitlines())


def owner(line):
    return line.partition(": ")[0]


def test_nothing_public_goes_and_nothing_becomes_required(cluster):
    cluster.start_server()

    now, owners = surface(cluster), set(map(owner, RELEASED))

    gone = [line for line in RELEASED - now if not line.endswith(REQUIRED)]
    assert sorted(gone) == []
    demanded = [line for line in now - RELEASED if line.endswith(REQUIRED)]
    assert sorted(line for line in demanded if owner(line) in owners) == []
