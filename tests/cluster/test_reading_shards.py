"""Masks, conversions, ragged rows, windows and batches across hosts; see tests/read/model.h."""

import hosts
import pytest


@pytest.mark.parametrize("check", ["gathers", "windows", "batches", "forks", "tables"])
def test_reads_of_a_shard_match_the_model_on_every_host(make_cluster, build_dir, check):
    """The parts are small, so windows often span hosts. One host has 3 rows, and one none."""
    cluster = make_cluster(4)
    ranks = cluster.run_ranks(
        [0, 1, 2, 3], [build_dir / "tests/read/across", check, 40, 43, 43, 100], timeout=300
    )
    for rank, rows in zip(ranks, (40, 3, 0, 57)):
        assert rank.returncode == 0, rank.stderr
        assert rank.stdout == f"{rows} local rows\n"
    hosts.wait_until(lambda: not cluster.leftovers())


def test_rows_that_another_thread_shuffles_give_whole_valid_rows(make_cluster, build_dir):
    command = [build_dir / "tests/read/across", "changing", 7000, 14000, 20000]
    for rank in make_cluster(3).run_ranks([0, 1, 2], command, timeout=300):
        assert rank.returncode == 0, rank.stderr


def test_background_reads_of_a_silent_host_can_be_cancelled_or_else_fail(make_cluster, build_dir):
    cluster = make_cluster(2)
    ranks = cluster.start_ranks(
        [0, 1], [build_dir / "tests/read/across", "silence", 50, 100], {"SHMDS_TIMEOUT": 3}
    )
    for rank in ranks:
        assert rank.stdout.readline() == "connected\n"
    cluster.hosts[1].unplug()
    ranks[0].stdin.write("\n")
    done = ranks[0].finish()
    assert done.returncode == 0, done.stderr
    cancelled, failed, _ = done.stdout.splitlines()
    assert "cancelled" in cancelled and "host1" in failed
