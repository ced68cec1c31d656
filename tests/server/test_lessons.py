"""A search round brings the trials of other tasks with its template."""

from tests.faults.scripted import ScriptedWorker

HERE, ELSEWHERE = "llvm-here", "llvm-elsewhere"


class NumberingWorker(ScriptedWorker):
    """Gives each config its index in the space, as a real worker does."""

    def delivery(self, numbers):
        delivery = super().delivery(numbers)
        for number, trial in zip(numbers, delivery["trials"], strict=True):
            trial["candidate"]["index"] = number
        return delivery


def test_they_come_from_other_operators_and_devices_and_the_same_device_is_first(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    workers = {device: NumberingWorker(cluster, device) for device in (HERE, ELSEWHERE)}
    earlier = [
        (ELSEWHERE, "dense:1x8,8x8", 5),
        (HERE, "dense:2x8,8x8", 4),
        (HERE, "dense:3x8,8x8", 2),
    ]
    for device, layer, trials in earlier:
        job = cluster.client.submit([layer], device=device, trials=trials)
        workers[device].finish(cluster.client, job)

    cluster.client.submit(["dense:1x8,8x8"], device=HERE, trials=1)
    lessons = workers[HERE].take_search()["lessons"]

    # Two trials are too few to learn from.
    assert [(lesson["same_device"], lesson["times"]) for lesson in lessons] == [
        (True, [[index, 1e-3] for index in range(4)]),
        (False, [[index, 1e-3] for index in range(5)]),
    ]
