"""The job scripts in examples/jobs, under the real launchers, on two hosts of two ranks each."""

import os
import re
import shutil
from pathlib import Path

import pytest

JOBS = Path(__file__).resolve().parents[2] / "examples" / "jobs"
LINE = re.compile(
    r"rank (\d) \((\d) of 2 on its host\): NUMA node \d+, network eth0, CPUs ([\d ]+),"
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def assert_placed(output):
    places = {int(rank): (int(local), cpus) for rank, local, cpus in LINE.findall(output)}
    assert {rank: local for rank, (local, _) in places.items()} == {0: 0, 1: 1, 2: 0, 3: 1}, output
    allowed = os.sched_getaffinity(0)
    for pair in ((0, 1), (2, 3)):
        first, second = ({int(cpu) for cpu in places[rank][1].split()} for rank in pair)
        assert first | second <= allowed
        assert first.isdisjoint(second) or len(allowed) == 1


@needs("mpirun")
def test_the_open_mpi_script_gives_each_rank_its_own_cores(make_cluster, build_dir):
    cluster = make_cluster(2)
    (cluster.folder / "hostfile").write_text("host0 slots=2\nhost1 slots=2\n")
    done = cluster.head.run(
        [JOBS / "openmpi.sh", "hostfile", build_dir / "examples/placement"],
        {**cluster.mpirun_env(), "RANKS_PER_HOST": 2, "SHMDS_RENDEZVOUS": None},
    )
    assert done.returncode == 0, done.stderr
    assert_placed(done.stdout)


@needs("torchrun")
def test_the_torchrun_script_gives_each_rank_its_own_cores(make_cluster, build_dir):
    cluster = make_cluster(2)
    env = {
        "HOSTS": 2,
        "RANKS_PER_HOST": 2,
        "MASTER_ADDR": cluster.hosts[0].address,
        "SHMDS_RENDEZVOUS": None,
    }
    command = [JOBS / "torchrun.sh", build_dir / "examples/placement"]
    agents = [host.start(command, {**env, "HOST_INDEX": i}) for i, host in enumerate(cluster.hosts)]
    results = [agent.finish() for agent in agents]
    assert [done.returncode for done in results] == [0, 0], [done.stderr for done in results]
    assert_placed("".join(done.stdout for done in results))
