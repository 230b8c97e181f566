"""Boots two virtual machines once, and runs each script in vm/ on both as a test of its own.

run-vm-jobs says how to write a job. SHMDS_VM_JOBS chooses some, by names or patterns such as
"numa-*,cgroup", or with "none" skips them all. pytest's -rP shows the output of those that pass.
"""

import os
import re
import shlex
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
JOBS = sorted(script.stem for script in (HERE / "vm").glob("*.sh"))
SKIPPED = 77
PASSED_ON = ("SHMDS_OTHER_UCX",)


def chosen_jobs():
    patterns = re.findall(r"[^, ]+", os.environ.get("SHMDS_VM_JOBS") or "*")
    for pattern in patterns:
        if pattern != "none" and not any(fnmatch(job, pattern) for job in JOBS):
            raise ValueError(f"SHMDS_VM_JOBS: {pattern} matches none of {', '.join(JOBS)}")
    return [job for job in JOBS if any(fnmatch(job, pattern) for pattern in patterns)]


@pytest.fixture(scope="module")
def guests(request, build_dir, tmp_path_factory):
    """The folder of results, and what the machines printed outside any job."""
    jobs = [
        item.callspec.params["job"]
        for item in request.session.items
        if item.module is request.module
    ]
    results = tmp_path_factory.mktemp("vm")
    passed = [f"{name}={os.environ[name]}" for name in PASSED_ON if name in os.environ]
    words = ["env", *passed, HERE / "run-vm-jobs", HERE.parents[1], build_dir.resolve(), *jobs]
    command = shlex.join(map(str, words))
    run = subprocess.run(
        [HERE / "two-node-vm", command, command],
        env={"VM_TIMEOUT": "1800", **os.environ, "VM_SHARED": str(results)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if run.returncode == SKIPPED:
        pytest.skip(run.stdout.strip())
    return results, run.stdout


@pytest.mark.parametrize("job", chosen_jobs())
def test_job_passes_on_both_guests(guests, job):
    results, console = guests
    statuses, outputs = [], []
    for node in (0, 1):
        output, status = (results / f"{job}.{kind}{node}" for kind in ("output", "status"))
        outputs.append(output.read_text(errors="replace") if output.exists() else "")
        print(f"--- node{node}\n{outputs[-1]}")
        assert status.exists(), f"node{node} did not finish the job:\n{console}"
        code, seconds = map(int, status.read_text().split())
        print(f"exit status {code} after {seconds} s")
        statuses.append(code)
    if SKIPPED in statuses and set(statuses) <= {0, SKIPPED}:
        pytest.skip(outputs[statuses.index(SKIPPED)].strip())
    assert statuses == [0, 0]
