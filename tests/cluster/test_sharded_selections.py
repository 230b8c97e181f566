"""Selections from a column that is spread over hosts."""

import numpy as np

ROWS = 3000
# Requests to tests/rows/driver.c. They make selections 1, 2, and so on; values 0 are the column.
STEPS = [
    "complete 0 0",
    "window_starts 1 0 3 1",
    "bootstrap 1 7 3 0 0 0 0 0",
    "fold 3 1 4 1 7 0 -1 0",
    "fold 1 1 4 0 0 -1 0 1",
    "shuffle 1 7 0",
    "local 1 0",
    "local 6 0",
]


def script(kind, rows):
    values = (1 + np.array(rows) % 11).astype("int32")
    mask = np.array(rows) % 97 == 5
    column = f"{kind} int32 {len(rows)} x{values.tobytes().hex()} x{mask.tobytes().hex()}"
    listings = [f"rows {number + 1}" for number in range(len(STEPS))]
    return "\n".join([column, f"sequence {ROWS}", *STEPS, *listings, ""])


def selections(process):
    lines = [process.stdout.readline().split() for _ in range(2 + 2 * len(STEPS))]
    assert [line for line in lines if line[:1] != ["OK"]] == []
    return [list(map(int, line[1:])) for line in lines[-len(STEPS) :]]


def send(process, text):
    process.stdin.write(text)
    process.stdin.flush()


def test_only_local_depends_on_where_the_rows_are(make_cluster, build_dir):
    driver, cluster = build_dir / "tests/rows/driver", make_cluster(2)
    alone = cluster.hosts[0].start([driver])
    send(alone, script("column", range(ROWS)))
    *wanted, ascending, shuffled = selections(alone)
    assert all(wanted)

    parts = [range(1100), range(1100, ROWS)]
    ranks = cluster.start_ranks([0, 1], [driver])
    for rank, part in zip(ranks, parts):
        send(rank, script("shard", part))
    for rank, part in zip(ranks, parts):
        local = [[row for row in rows if row in part] for rows in (ascending, shuffled)]
        assert selections(rank) == wanted + local

    for process in [alone, *ranks]:
        send(process, "\n")
    assert [process.finish().returncode for process in [alone, *ranks]] == [0, 0, 0]
