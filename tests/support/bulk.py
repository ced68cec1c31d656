"""Makes large stores quickly, by copying rows that the server wrote."""

import contextlib


@contextlib.contextmanager
def stopped(cluster):
    cluster.server.terminate()
    cluster.server.wait()
    yield
    cluster.start_server()


def copy_rows(cluster, table, where, count, **changed):
    """`changed` has an SQL expression for some columns, in which `copy` counts from 1."""
    columns = [name for (name,) in cluster.query("SELECT name FROM pragma_table_info(?)", table)]
    values = ", ".join(changed.get(name, name) for name in columns)
    cluster.change(
        "WITH RECURSIVE copies(copy) AS "
        f"(SELECT 1 UNION ALL SELECT copy + 1 FROM copies LIMIT {count}) "
        f"INSERT INTO {table} ({', '.join(columns)}) "
        f"SELECT {values} FROM copies CROSS JOIN {table} WHERE {where}"
    )


def copy_job(cluster, job_id, count):
    new_id = f"'{job_id}-' || copy"
    copy_rows(cluster, "jobs", f"id = '{job_id}'", count, number="NULL", id=new_id)
    copy_rows(cluster, "workloads", f"job_id = '{job_id}'", count, id="NULL", job_id=new_id)
