"""Fixtures for the tests of commands."""

import pytest
from loading import Loader


@pytest.fixture
def loader(build_dir, segment_dir, tmp_path, monkeypatch):
    """shmds-load, with an empty segment folder and an empty current folder."""
    monkeypatch.chdir(tmp_path)
    yield Loader(build_dir.resolve(), segment_dir)
    for path in tmp_path.iterdir():
        if path.is_file():
            path.unlink()  # some are large, and pytest would keep them
