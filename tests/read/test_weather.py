"""examples/weather.c against the same work in numpy."""

import re
import subprocess

import numpy as np
import pytest

FRAMES = 1000
BATCH_MIB = 2 * 19 * 128 * 128 * 4 / 2**20


def crop(frame, top, left):
    y, x = np.ogrid[top : top + 128, left : left + 128]
    phase = (x + y * y // 128 + frame * 5 + frame // 100 * 60) % 510
    return np.minimum(phase, 510 - phase) * (2 / 255) - 1


def run(build_dir, *arguments):
    command = [build_dir / "examples/weather", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def test_twelve_workers_score_every_gapless_sequence_once(build_dir, segment_dir):
    done = run(build_dir, 250)
    assert done.returncode == 0, done.stderr
    starts = [start for start in range(250 - 18) if start // 100 == (start + 18) // 100]
    assert f"{len(starts)} sequences without a gap" in done.stdout

    corners = [(start, start * 37 % 385, start * 101 % 385) for start in starts]
    errors = re.findall(r"after (\d+) minutes: ([\d.]+)", done.stdout)
    assert [minutes for minutes, _ in errors] == ["30", "60", "90"]
    for minutes, error in errors:
        lead = int(minutes) // 5
        wanted = np.mean([abs(crop(t + lead, y, x) - crop(t, y, x)).mean() for t, y, x in corners])
        assert float(error) == pytest.approx(wanted, abs=2e-6)
    assert not list(segment_dir.iterdir())


@pytest.mark.usefixtures("segment_dir")
def test_the_workers_take_one_cube_and_a_batch_each(build_dir):
    done = run(build_dir, FRAMES)
    assert done.returncode == 0, done.stderr
    figures = re.search(r"cube is (\d+) MiB; (\d+) processes take (\d+) MiB", done.stdout)
    cube, processes, total = map(int, figures.groups())
    assert (cube, processes) == (FRAMES // 4, 13)
    assert cube + 12 * BATCH_MIB <= total <= cube + 12 * BATCH_MIB + 16


@pytest.mark.parametrize("frames", ["3", "many"])
def test_a_wrong_number_of_frames_is_a_usage_error(build_dir, frames):
    done = run(build_dir, frames)
    assert done.returncode == 2 and "usage" in done.stderr
