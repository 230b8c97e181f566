"""The ranks of a group, on two hosts that TCP joins, learn what one process learns."""

import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import shmds

pytest.importorskip("sklearn")

import ranks_job
from hosts import wait_until
from shmds.sklearn import _fitting, cross_val_score
from sklearn.linear_model import Ridge

CAP = 480 << 20


def run(cluster, places, function, cgroups=()):
    command = [sys.executable, "-B", ranks_job.__file__, function]
    if cgroups:  # each rank joins its own, and the server that it starts inherits that
        script = 'echo 0 >"$0$SHMDS_RANK/cgroup.procs"; exec "$@"'
        command = ["sh", "-ec", script, str(cgroups[0]).removesuffix("0"), *command]
    ranks = cluster.run_ranks(places, command, None, 300)
    for rank in ranks:
        assert rank.returncode == 0, rank.stderr
    wait_until(lambda: not cluster.leftovers())
    return [pickle.loads((cluster.folder / f"result{k}").read_bytes()) for k in range(len(places))]


def test_ranks_share_the_work_and_all_learn_from_the_whole_shard(make_cluster, monkeypatch):
    results = run(make_cluster(2), [0, 0, 1], "on_a_shard")
    monkeypatch.setattr(_fitting, "_SMALLEST_FLAT_VIEW", 0)
    ds = shmds.create(None, ranks_job.ordered())
    expected, truth = ranks_job.learn(ds, None), cross_val_score(Ridge(), ds, "y", seed=1).mean()
    assert truth < 0.6

    for rank, result in enumerate(results):
        for name, values in expected.items():
            np.testing.assert_allclose(result["same"][name], values, 1e-10, 1e-12, err_msg=name)
            np.testing.assert_array_equal(result["same"][name], results[0]["same"][name], name)
        for layout in ("shard", "replicate"):
            np.testing.assert_array_equal(result[layout], ranks_job.learn_trees(ds, None))
        assert result["owners"] == [[0, 1, 2, 0, 1], [0, 1, 2, 0]]
        assert np.array_equal(result["unseeded"], results[0]["unseeded"])

        # One host's rows flatter the model. Only the default warns, and only if it drops rows.
        assert result["scores"]["all"] == pytest.approx(truth)
        assert result["scores"][None] == result["scores"]["local"] > 0.99
        assert len(result["warnings"]) == 2
        assert all("600" in it and "rows_from" in it for it in result["warnings"])
        assert result["local"] == ([[0, 1], [0, 1], [1, 2]], [0, 1, 2])
        assert result["mixed"] == [9, 9, 9]
        votes = result["local votes"]
        assert np.nansum(votes[:600, 2]) == np.nansum(votes[600:, 0]) == 0
        assert min(np.nansum(votes[:600]), np.nansum(votes[600:])) > 300

        failed, rows, folds, counts, parts = result["errors"]
        assert failed == f"ZeroDivisionError: {'' if rank == 1 else 'rank 1: '}only here"
        assert rows.startswith("InvalidError: rank 1 has other rows than rank 0")
        assert parts.startswith("InvalidError: rank 2 has other rows than rank 0")
        assert "a splitter needs a random_state" in folds
        assert "some are on other hosts" in counts
        models, winners, scoring = result["disagreements"]
        assert "need the same model" in models and "another winner" in winners
        assert "OddError: only here" in scoring
        assert result["local predictions"] == 600


@pytest.fixture
def cgroups():
    """Two below this process's own. Version 2 would not allow that beside running processes."""
    own = re.search(r":memory:(.*)", Path("/proc/self/cgroup").read_text())
    parent = Path(f"/sys/fs/cgroup/memory{own[1]}") if own else None
    if parent is None or not os.access(parent, os.W_OK):
        pytest.skip("needs root and a memory cgroup of version 1")
    folders = [parent / f"shmds-test-{os.getpid()}-{host}" for host in range(2)]
    for folder in folders:
        folder.mkdir()
        (folder / "memory.limit_in_bytes").write_text(str(CAP))
    yield folders
    for folder in folders:
        wait_until(lambda it=folder: not (it / "cgroup.procs").read_text())
        folder.rmdir()


@pytest.mark.filterwarnings("ignore")
def test_ranks_learn_from_a_dataset_that_fits_neither_hosts_cap(cgroups, make_cluster):
    results = run(make_cluster(2, ["400m", "400m"]), [0, 1], "under_a_cap", cgroups)
    ds = ranks_job.large(None)
    expected = ranks_job.learn_large(ds, None)
    assert ds.nbytes > 1.2 * CAP

    for result, cgroup in zip(results, cgroups):
        np.testing.assert_allclose(result["same"], expected, 1e-10)
        assert int((cgroup / "memory.max_usage_in_bytes").read_text()) > ds.nbytes / 2
        for error in result["errors"]:
            assert error.startswith("NoMemoryError")
            assert "max_samples" in error
