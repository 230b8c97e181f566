"""A private Slurm on two of the hosts of hosts.py.

    python3 tests/cluster/slurm.py BUILD_DIR              checks shmds under a real srun
    python3 tests/cluster/slurm.py BUILD_DIR COMMAND...   runs a command on its login node

Needs root, and Debian's slurmctld, slurmd and slurm-client, whose own services need not run. It is
not part of `make check`, since installing those packages would start them.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

import hosts
import numpy as np

# No authentication: the daemons listen only on a bridge that leads nowhere.
CONFIGURATION = """
ClusterName=private
SlurmctldHost=head
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/head.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/head.log
SlurmdLogFile={folder}/%n.log
NodeName=host[0-1] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


@contextlib.contextmanager
def slurm_cluster():
    with hosts.Cluster(2) as cluster:
        folder = cluster.folder / "slurm"
        for name in ("state", "host0", "host1"):
            (folder / name).mkdir(parents=True)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        cluster.env.update(SLURM_CONF=folder / "slurm.conf", SHMDS_RENDEZVOUS=None)
        with open(os.devnull, "w") as nowhere:
            quiet = {"stdout": nowhere, "stderr": nowhere}
            cluster.head.start(["slurmctld", "-D"], **quiet)
            for host in cluster.hosts:
                host.start(["slurmd", "-D"], **quiet)
        states = ["sinfo", "--noheader", "--Node", "--format=%t"]
        hosts.wait_until(lambda: cluster.head.run(states).stdout.split() == ["idle"] * 2)
        yield cluster


def srun(cluster, *words):
    done = cluster.head.run(["srun", "--nodes=2", *words])
    assert done.returncode == 0, done
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert all(line["status"] == "OK" and line["wrong"] == 0 for line in lines), lines
    hosts.wait_until(lambda: set(cluster.leftovers()) == {"slurmd"})
    assert list(cluster.env["HOME"].iterdir()) == []
    return sorted(tuple(line["local"]) for line in lines)


def check(cluster, build):
    together = build / "tests/cluster/together"
    np.save(cluster.folder / "x.npy", (np.arange(1000)[:, None] * 2654435761).astype(np.uint32))
    load = [build / "tools/shmds-load", "--shard", "train", "x.npy", "--"]
    ranges = srun(cluster, "--ntasks-per-node=2", *load, together, "open", "-", "-")
    assert ranges == [(0, 500)] * 2 + [(500, 500)] * 2, ranges
    print("srun shmds-load --shard: four trainers on two hosts read every row")

    cyclic = ["--ntasks=3", "--distribution=cyclic", "--mpi=pmi2"]
    ranges = srun(cluster, *cyclic, together, "create", "shard", "100,200,700")
    assert ranges == [(0, 800)] * 2 + [(800, 200)], ranges
    print("srun --mpi=pmi2 --distribution=cyclic: parts join in rank order")


def main(build, *command):
    with slurm_cluster() as cluster:
        if not command:
            return check(cluster, Path(build).resolve())
        return cluster.head.start(command, stdout=None, stderr=None).wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
