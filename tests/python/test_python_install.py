"""Installs the package from a source release in each way, and uses it far from the checkout.

Under root the builds run as nobody. With ccache, only the first of them compiles the library.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
PIP_INSTALL = ["-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir"]
USE = """
import pathlib, shmds
group = shmds.Group()
ds = shmds.create("d", {"X": [group.rank]}, group=group, layout="shard")
assert ds.gather("X", ds.rows).tolist() == list(range(group.size))
assert pathlib.Path(shmds.__file__).with_name("py.typed").exists()
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libshmds" in line}, flush=True)
input()
"""


class Workshop:
    """A folder that belongs to a user without root, with a source release in `release`."""

    def __init__(self, folder, build_dir):
        self.folder, self.release = folder, folder / "release"
        subprocess.run(["make", "-sC", build_dir, "distdir", f"distdir={self.release}"], check=True)
        if NOBODY:
            subprocess.run(["chown", "-R", "65534:65534", folder], check=True)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
        self.env.update(CFLAGS="-O0", MAKEFLAGS="-j2", CCACHE_NOHASHDIR="1", TEST_PYTHON="true")
        self.env["LC_ALL"] = "C.UTF-8"  # else Python sets a locale, and ccache hashes that
        if shutil.which("ccache"):
            self.env["CC"] = "ccache cc"

    def run(self, *command, cwd=None, **variables):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        place = {"cwd": cwd or self.folder, "env": {**self.env, **variables}}
        done = subprocess.run(command, **output, **place, **NOBODY)
        assert done.returncode == 0, done.stdout[-4000:]
        return done.stdout

    def copy(self, name):
        self.run("cp", "-a", self.release, name)
        return self.folder / name

    def environment(self, name):
        self.run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", name)
        return self.folder / name


@pytest.fixture(scope="module")
def workshop(build_dir):
    with tempfile.TemporaryDirectory(prefix="shmds-install-") as folder:
        yield Workshop(Path(folder), build_dir)


def check_installation(workshop, cluster, prefix, python, **variables):
    """Runs both commands, and a shard whose library and servers must be those under `prefix`."""
    variables = {"PYTHONPATH": "", "SHMDS_DIR": str(workshop.folder), **variables}
    workshop.run(python, "-c", "import numpy; numpy.save('x', [1, 2, 3])")
    load = [prefix / "bin/shmds-load", "x", "x.npy", "--"]
    assert '"rows": 3' in workshop.run(*load, prefix / "bin/shmds-inspect", "--json", **variables)

    if subprocess.run(["pkg-config", "--atleast-version=1.10.7", "hdf5"]).returncode == 0:
        workshop.run(sys.executable, "-c", "import h5py; h5py.File('x.h5', 'w')['x'] = [1, 2]")
        workshop.run(prefix / "bin/shmds-load", "x", "x.h5", "--", "true", **variables)
        workshop.run(python, "-c", "import shmds; shmds.load('x', 'x.h5')", **variables)

    del variables["SHMDS_DIR"]
    ranks = cluster.start_ranks([0, 1], [python, "-c", USE], variables)
    for rank, host in zip(ranks, cluster.hosts):
        assert rank.stdout.readline().startswith(str(prefix)), rank.finish().stderr
        programs = [Path(f"/proc/{pid}/exe").resolve() for pid in host.processes()]
        (server,) = [program for program in programs if program.name == "shmds-server"]
        assert prefix in server.parents
        if subprocess.run(["pkg-config", "--atleast-version=1.13", "ucx"]).returncode == 0:
            assert server.with_name("shmds-ucx.so").exists()
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    assert [rank.finish().returncode for rank in ranks] == [0, 0]


def test_make_install_needs_no_root(workshop, cluster):
    source, prefix = workshop.copy("for-make"), workshop.folder / "prefix"
    # Where setup.py builds, and with its flags, so that ccache can serve those builds.
    workshop.run("mkdir", "-p", build := source / "build/native")
    options = ["--disable-static", "--disable-dependency-tracking", f"--prefix={prefix}"]
    workshop.run("../../configure", *options, f"PYTHON={sys.executable}", cwd=build)
    workshop.run("make", "install", cwd=build)
    shutil.rmtree(source)

    (package,) = prefix.glob("lib*/python3*/*-packages/shmds")
    modules = {path.name for path in (Path(__file__).parents[2] / "python/shmds").glob("*.py*")}
    assert modules <= {path.name for path in package.iterdir()}
    check_installation(workshop, cluster, prefix, sys.executable, PYTHONPATH=str(package.parent))


def test_a_wheel_built_from_a_source_package_installs(workshop, cluster):
    pytest.importorskip("build")
    source, prefix = workshop.copy("for-wheel"), workshop.environment("from-wheel")
    workshop.run(sys.executable, "-m", "build", "--no-isolation", "--outdir=dist", source)
    shutil.rmtree(source)

    (wheel,) = workshop.folder.glob("dist/*-cp39-abi3-*.whl")
    assert "shmds/_native.pyi" in zipfile.ZipFile(wheel).namelist()
    workshop.run(prefix / "bin/python", *PIP_INSTALL, wheel)
    check_installation(workshop, cluster, prefix, prefix / "bin/python")


def test_pip_installs_from_a_git_url(workshop, cluster):
    source, prefix = workshop.copy("for-git"), workshop.environment("from-git")
    generated = ["configure", "aclocal.m4", "Makefile.in", "config.h.in", "build-aux"]
    workshop.run("rm", "-r", *generated, *source.glob("m4/l*.m4"), cwd=source)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in ["init"], ["add", "."], [*author, "commit", "-m", "Release"]:
        workshop.run("git", *arguments, cwd=source)
    workshop.run(prefix / "bin/python", *PIP_INSTALL, f"git+file://{source}")
    shutil.rmtree(source)
    check_installation(workshop, cluster, prefix, prefix / "bin/python")


def test_without_python_configure_leaves_the_package_out(workshop):
    workshop.run("mkdir", build := workshop.folder / "no-python")
    output = workshop.run(workshop.release / "configure", cwd=build, TEST_PYTHON="/nonexistent")
    assert "no Python package" in output
    assert not re.search("_native|pythonpath", workshop.run("make", "--dry-run", cwd=build))
