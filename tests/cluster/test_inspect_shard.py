"""shmds-inspect on one host of a shard."""

import json
import re

import hosts
import numpy as np


def test_it_shows_the_layout_the_range_and_which_peers_are_alive(make_cluster, build_dir):
    cluster = make_cluster(2)
    np.save(cluster.folder / "x.npy", np.arange(4000).reshape(1000, 4))
    tools = build_dir.resolve() / "tools"
    load = [tools / "shmds-load", "--shard", "train", "x.npy", "--", "sleep", "600"]
    cluster.start_ranks([0, 1], load)

    def inspect(*arguments):
        return cluster.hosts[1].run([tools / "shmds-inspect", *arguments]).stdout

    def datasets():
        return json.loads(inspect("--json"))["datasets"]

    hosts.wait_until(lambda: any(dataset["state"] == "ready" for dataset in datasets()))
    (dataset,) = datasets()
    other, own = dataset["peers"]
    assert (dataset["layout"], dataset["transport"], dataset["rows"]) == ("shard", "tcp", 1000)
    assert [(peer["self"], peer["alive"]) for peer in (other, own)] == [(False, True), (True, True)]
    assert dataset["local_range"] == {"first": other["count"], "count": 1000 - other["count"]}
    assert "shmds-server" in [holder["command"] for holder in dataset["holders"]]

    cluster.hosts[0].kill()
    assert [peer["alive"] for peer in datasets()[0]["peers"]] == [False, True]
    table = inspect()
    assert f"this host has rows {own['first']} to 999" in table
    assert re.search(r" silent .*\n.*\(here\).* alive ", table)
