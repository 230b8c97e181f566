"""Fixtures for the tests that need several hosts."""

import contextlib

import hosts
import pytest


@pytest.fixture
def make_cluster():
    """Takes the arguments of hosts.Cluster. What it makes goes when the test ends."""
    if reason := hosts.unavailable():
        pytest.skip(reason)
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            hosts.Cluster(*arguments, **options)
        )
