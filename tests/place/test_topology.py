"""shmds-inspect --topology"""

import json
import os
import subprocess
from pathlib import Path

import pytest

TWO_SOCKETS = str(Path(__file__).resolve().parent / "two-sockets.xml")


@pytest.fixture
def topology(build_dir):
    def run(*arguments, **variables):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("HWLOC_", "CUDA_"))}
        return subprocess.run(
            [build_dir / "tools/shmds-inspect", "--topology", *arguments],
            env={**kept, **variables},
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def test_it_draws_the_host_and_the_map_of_ranks(topology):
    done = topology("--ranks", "3", HWLOC_XMLFILE=TWO_SOCKETS)
    assert (done.returncode, done.stderr) == (0, "")
    *drawing, warning = done.stdout.splitlines()
    assert drawing == [
        "described host: this process may use CPUs 0-3",
        "  socket 0",
        "    NUMA node 0: 64 GiB, 2 cores, CPUs 0-1",
        "      GPU 0: NVIDIA 0000:3b:00.0 GPU-0a0a",
        "      RDMA mlx5_0:2",
        "  socket 1",
        "    NUMA node 1: no memory, 2 cores, CPUs 2-3",
        "      GPU 1: NVIDIA 0000:af:00.0",
        "      network eth0",
        "",
        "RANK  NUMA  GPU  RANKS/GPU  NETWORK       CORES  CPUS",
        "   0     0    0          2  mlx5_0:2          1  0",
        "   1     0    1          1  mlx5_0:2          2  2-3",
        "   2     0    0          2  mlx5_0:2          1  1",
    ]
    assert warning.startswith("warning: 2 of 3 ranks share a GPU")


def test_json_tells_masked_gpus_from_the_one_in_use(topology):
    done = topology("--json", "--ranks", "1", HWLOC_XMLFILE=TWO_SOCKETS, CUDA_VISIBLE_DEVICES="1")
    report = json.loads(done.stdout)
    assert [(gpu["gpu"], gpu["uuid"], gpu["socket"]) for gpu in report["gpu_devices"]] == [
        (None, "GPU-0a0a", 0),
        (0, None, 1),
    ]
    assert [node["usable"] for node in report["numa_nodes"]] == [True, False]
    assert report["ranks"] == [
        {
            "local_rank": 0,
            "numa_node": 0,
            "cores": 2,
            "cpus": [2, 3],
            "network_device": "mlx5_0:2",
            "gpu": 0,
            "gpus_on_node": 2,
            "ranks_per_gpu": 1,
            "gpu_is_far": False,
        }
    ]
    assert [text.split(" (")[0] for text in report["warnings"]] == ["1 GPU is idle"]


def test_this_host_is_described_as_the_kernel_describes_it(topology):
    report = json.loads(topology("--json").stdout)
    nodes = [int(path.name[4:]) for path in Path("/sys/devices/system/node").glob("node[0-9]*")]
    assert report["this_host"]
    assert report["allowed_cpus"] == sorted(os.sched_getaffinity(0))
    assert {node["numa_node"] for node in report["numa_nodes"]} <= set(nodes or [0])
    assert (report["ranks"], report["warnings"]) == ([], [])


def test_control_characters_in_a_device_name_stay_text(topology):
    variables = {"HWLOC_XMLFILE": TWO_SOCKETS, "CUDA_VISIBLE_DEVICES": 'MIG-\x1b[2J"\udcffé'}
    assert 'MIG-\\x1b[2J"\\xff' in topology(**variables).stdout
    line = topology("--json", **variables).stdout
    assert line.isascii()
    assert line.rstrip().isprintable()
    assert json.loads(line)["gpu_devices"][-1]["uuid"] == 'MIG-\x1b[2J"\\xffé'


def test_a_failure_gives_its_reason_and_no_drawing(topology):
    done = topology(HWLOC_XMLFILE=__file__)
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot read a topology" in done.stderr
