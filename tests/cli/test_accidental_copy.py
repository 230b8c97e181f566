import re
import subprocess


def test_the_example_is_caught_copying_and_gets_the_same_mean_without(build_dir, segment_dir):
    done = subprocess.run(
        [build_dir / "examples/accidental-copy"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    wrong, right = re.findall(r"mean ([\d.]+), .* \+([\d.]+) MiB\n  (\w+): (.*)", done.stdout)
    assert wrong[0] == right[0]
    assert (wrong[2], right[2]) == ("COPY", "OK")
    assert 'column "X" of "measurements" (reordered' in wrong[3]
    assert float(wrong[1]) > 55 > 6 > float(right[1])
    assert list(segment_dir.iterdir()) == []
