"""scikit-learn and PyTorch on several hosts, and their examples."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hosts import DEVICE, wait_until

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

ON_A_SHARD = """
import json, numpy as np, shmds, shmds.torch
from shmds.sklearn import BaggingRegressor, cross_val_score
from sklearn.tree import DecisionTreeRegressor
from torch.utils.data import DataLoader

if __name__ == "__main__":
    group = shmds.Group()
    mine = np.arange(200.0) + 200 * group.rank
    part = {"X": mine[:, None].astype("f4"), "y": mine}
    ds = shmds.create("d", part, group=group, layout="shard")
    model = BaggingRegressor(n_estimators=4, oob_score=True, random_state=0).fit(ds, "y")
    score = cross_val_score(DecisionTreeRegressor(), ds, "y", seed=1).min()
    result = {"remote": ds.stats()["remote_rows"], "scores": [model.oob_score_, score]}
    result["range"] = [model.predict(ds).min(), model.predict(ds).max()]
    for method in ("fork", "spawn"):
        sampler = shmds.torch.BatchSampler(ds.rows, 50)
        loader = DataLoader(shmds.torch.Dataset(ds), sampler=sampler, batch_size=None,
                            num_workers=1, multiprocessing_context=method)
        result[method] = sorted(y for batch in loader for y in batch["y"].tolist())
    group.barrier()
    print(json.dumps(result))
"""


@pytest.fixture
def python_env(build_dir):
    for module in ("sklearn", "torch", "mpi4py"):
        pytest.importorskip(module)
    return {"PYTHONPATH": build_dir / "pythonpath", "OMP_NUM_THREADS": 1}


def assert_finished(cluster, *runs):
    for run in runs:
        assert run.returncode == 0, run.stderr
    wait_until(lambda: not cluster.leftovers())


def test_lone_learners_bag_their_hosts_rows_and_loader_workers_read_all(make_cluster, python_env):
    cluster = make_cluster(2)
    (cluster.folder / "job.py").write_text(ON_A_SHARD)
    ranks = cluster.run_ranks([0, 1], [sys.executable, "job.py"], python_env, timeout=180)
    assert_finished(cluster, *ranks)
    for rank, run in enumerate(ranks):
        result = json.loads(run.stdout)
        assert result["remote"] == 0
        assert min(result["scores"]) > 0.99
        assert 200 * rank <= result["range"][0] < result["range"][1] < 200 * (rank + 1)
        assert result["fork"] == result["spawn"] == list(range(400))


def test_the_pipeline_gives_the_same_on_two_hosts_as_on_one_rank(make_cluster, python_env):
    cluster = make_cluster(2)
    command = [sys.executable, EXAMPLES / "pipeline.py", "10"]
    runs = [cluster.mpirun(slots, command, python_env, timeout=180) for slots in ([2, 1], [1])]
    assert_finished(cluster, *runs)
    several, one = (run.stdout.splitlines() for run in runs)
    assert (several[0], one[0]) == ("10000 rows on 2 hosts", "10000 rows on 1 hosts")
    assert several[1:] == one[1:]
    assert one[1] == "best features: 12 40 77"
    scores = re.findall(r"0\.\d+", one[2] + one[3])
    assert len(scores) == 5
    assert all(0.89 < float(score) < 0.94 for score in scores)


def test_the_torch_example_takes_equal_steps_on_a_shard(make_cluster, python_env):
    cluster = make_cluster(2)
    labels = np.arange(2049) * 4 // 2049  # sorted, so that no host has every class
    noise = np.random.default_rng(1).integers(0, 60, (2049, 16))
    np.save(cluster.folder / "x.npy", (100 * np.eye(4, 16)[labels] + noise).astype("uint8"))
    np.save(cluster.folder / "y.npy", labels)
    env = {**python_env, "MASTER_ADDR": "host0", "MASTER_PORT": 29500, "GLOO_SOCKET_IFNAME": DEVICE}
    command = [sys.executable, EXAMPLES / "train_shard.py", "x.npy", "y.npy"]
    run = cluster.mpirun([1, 1], command, env, timeout=180)
    assert_finished(cluster, run)
    lines = re.findall(r"(\d+) steps, (\d+) remote rows.* accuracy ([\d.]+)", run.stdout)
    assert [steps for steps, _, _ in lines] == ["34", "34"]
    assert all(400 < int(remote) < 625 and float(score) > 0.95 for _, remote, score in lines)


def test_the_tree_example_learns_fashion_mnist(python_env, segment_dir, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(python_env["PYTHONPATH"]))
    run = subprocess.run(
        [sys.executable, EXAMPLES / "bagged_trees.py"], capture_output=True, text=True
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert float(re.search(r"test accuracy ([\d.]+)", run.stdout).group(1)) > 0.83
    assert list(segment_dir.iterdir()) == []
