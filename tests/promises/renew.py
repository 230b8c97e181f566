#!/usr/bin/python3
"""Adds what the build has gained to the baselines. If it has lost anything, nothing is written.

    ./check && tests/promises/renew.py

Run it before a release, since a promise cannot be taken back. It needs scikit-learn, torch, and
root or user namespaces. SHMDS_BUILD_DIR names another build than _build/check.

New Python names and new fields of known JSON outputs are found by themselves. First add by hand:
a flag or a variable to commands.py, a new kind of JSON output to json_fields.py, an object that can
be pickled to pickles.py, and a keyword that goes through `**options` to python_surface.py.
"""

import contextlib
import functools
import importlib
import os
import sys
import tempfile

import baselines
import commands
import json_fields
import python_surface


@contextlib.contextmanager
def empty_folders():
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory(dir="/dev/shm") as shm:
        os.environ["SHMDS_DIR"] = shm
        os.chdir(here)
        try:
            yield
        finally:
            os.chdir(before)


def stored(name):
    return baselines.read(name) if (baselines.FOLDER / f"{name}.json").exists() else {}


def observers():
    """For each baseline: its name, how to observe the build, and how to compare the two."""
    for module in python_surface.MODULES:
        observe = functools.partial(python_surface.observe, module, stored(module))
        yield module, observe, python_surface.losses
    yield "flags", commands.observe_flags, commands.losses
    yield "variables", commands.observe_variables, commands.losses
    for output in json_fields.OUTPUTS:
        yield f"json-{output}", functools.partial(json_fields.observe, output), json_fields.losses


def main():
    baselines.use_package_of(baselines.BUILD)
    pickles = importlib.import_module("pickles")  # it imports shmds
    problems, renewed = [], {}
    for name, observe, losses in observers():
        with empty_folders():
            observed = observe()
        problems += [f"{name}: {loss}" for loss in losses(stored(name), observed)]
        renewed[name] = {**stored(name), **observed}

    with empty_folders(), pickles.open_dataset() as ds:
        unproved = commands.unproved([*renewed["flags"], *renewed["variables"]])
        problems += [f"{name} needs an example that works in commands.py" for name in unproved]
        renewed["pickles"] = stored("pickles")
        for name, promised in renewed["pickles"].items():
            if pickles.behaviour_of(pickles.path(name).read_bytes()) != promised:
                problems.append(f"the pickle {name} behaves differently")
        added = {it: pickles.make(it, ds) for it in pickles.CASES if it not in renewed["pickles"]}
        renewed["pickles"].update({it: pickles.behaviour_of(data) for it, data in added.items()})

    if problems:
        sys.exit("\n".join([*problems, "The baselines are unchanged."]))
    for name, data in added.items():
        pickles.path(name).write_bytes(data)
    for name, promises in renewed.items():
        if promises != stored(name):
            baselines.write(name, promises)
            print(f"renewed {name}")


if __name__ == "__main__":
    main()
