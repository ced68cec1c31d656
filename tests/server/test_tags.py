"""A shared log's ETag is remembered, and follows every change to the log."""

from concurrent.futures import ThreadPoolExecutor

from tests.dashboard.log_lines import dense_log_line
from tests.faults.scripted import ScriptedWorker
from tests.support import logged


def test_a_304_is_given_only_while_the_log_is_the_same(cluster):
    cluster.start_server()
    worker, path, tags = ScriptedWorker(cluster), "/v1/logs/llvm-scripted", ['"none"']

    def has_changed():
        answer = cluster.http.get(path, headers={"If-None-Match": tags[-1]})
        tags.append(answer.headers["ETag"])
        assert tags[-1] == cluster.http.get(path).headers["ETag"]
        return {200: True, 304: False}[answer.status_code]

    def push(line):
        cluster.http.post("/v1/logs?device=llvm-scripted", content=line).raise_for_status()
        cluster.pass_imports()

    assert [has_changed(), has_changed()] == [True, False]
    push(line := dense_log_line(4, 16))
    assert has_changed()
    push(line)
    assert not has_changed()
    push(line.replace("0.003", "0.002"))
    assert has_changed()
    worker.finish(cluster.client, cluster.client.submit(["dense:4x8,8x8"], trials=1))
    assert has_changed()
    # The log of a target also has the key as an older TVM printed it.
    ((key,),) = cluster.query("SELECT key FROM templates")
    path += "?target=llvm"
    has_changed()
    cluster.change(f"""UPDATE workloads SET names = '[[{key}, ["older"]]]'""")
    cluster.change("UPDATE workloads SET task_id = task_id")  # as when it is placed
    assert has_changed()
    for table in ("records", "imported"):
        cluster.change(f"DELETE FROM {table}")
        assert has_changed()
    push(line)
    assert has_changed()

    # A change that the store does not count shows that the 304 is given from memory.
    cluster.change("DROP TRIGGER revise_log_imported_update")
    cluster.change("UPDATE imported SET seconds = 1")
    assert cluster.http.get(path, headers={"If-None-Match": tags[-1]}).status_code == 304


def test_an_unchanged_log_is_made_once_for_all_who_fetch_it(cluster):
    cluster.start_server()
    cluster.http.post("/v1/logs", content=logged.line()).raise_for_status()
    paths = ["/v1/logs/cuda-1080ti?target=cuda", "/v1/logs?target=cuda -model=1080ti"]
    first = cluster.http.get(paths[0]).text

    # Whoever made it again would see this change, which the store does not count.
    cluster.change("DROP TRIGGER revise_log_imported_update")
    cluster.change("UPDATE imported SET seconds = 1")
    with ThreadPoolExecutor(10) as pool:
        answers = [*pool.map(cluster.http.get, [paths[0], f"{paths[0]}&ignored=1"] * 10)]

    assert first
    assert {answer.text for answer in answers} == {first}
    assert cluster.http.get(paths[1]).headers["TuneHub-Device"] == "cuda-1080ti"
