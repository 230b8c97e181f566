"""Loading UCX leaves the process's environment, signal handlers and output alone."""

import json
import os
import signal
import subprocess

import pytest

QUIET = {
    "UCX_HANDLE_ERRORS": "none",
    "UCX_ERROR_SIGNALS": "",
    "UCX_MEM_EVENTS": "n",
    "UCX_MEM_MALLOC_HOOKS": "n",
    "UCX_MEM_MALLOC_RELOC": "n",
    "UCX_MEM_MMAP_HOOK_MODE": "none",
    "UCX_VFS_ENABLE": "n",
    "UCX_LOG_LEVEL": "FATAL",
    "UCX_MEM_LOG_LEVEL": "FATAL",
    "UCX_WARN_UNUSED_ENV_VARS": "n",
}


@pytest.fixture(params=["ucx", "other-ucx"])
def environment(request, build_dir, tmp_path):
    if not (build_dir / "lib/remote/shmds-ucx.la").exists():
        pytest.skip("built without UCX")
    chosen = {name: value for name, value in os.environ.items() if not name.startswith("UCX_")}
    if request.param == "other-ucx":
        if not (prefix := os.environ.get("SHMDS_OTHER_UCX")):
            pytest.skip("SHMDS_OTHER_UCX does not give a second UCX")
        chosen["LD_LIBRARY_PATH"] = f"{prefix}/lib"
    return {**chosen, "HOME": str(tmp_path), "OLD": "old"}


@pytest.fixture
def load(build_dir, environment, tmp_path):
    def run(change):
        done = subprocess.run(
            [build_dir / "tests/remote/load-ucx", change],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        outcome = json.loads(done.stdout)
        for field, lines in [
            ("environment", outcome["environment"]),
            ("settings", outcome["settings"].splitlines()),
        ]:
            outcome[field] = dict(line.split("=", 1) for line in lines if "=" in line)
        return outcome

    return run


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ("add", {"OLD": "old", "NEW": "set"}),
        ("put", {"OLD": "old", "NEW": "put"}),
        ("replace", {"OLD": "replaced"}),
        ("unset", {}),
    ],
)
def test_another_threads_change_is_kept_and_nothing_is_left_behind(load, change, result):
    outcome = load(change)
    assert outcome["was_interrupted"]
    assert {
        name: value
        for name, value in outcome["environment"].items()
        if name in ("OLD", "NEW") or name.startswith("UCX_")
    } == result
    assert outcome["handlers"] == []


def test_handlers_memory_hooks_and_messages_are_off(load):
    settings = load("none")["settings"]
    assert {name: settings[name] for name in QUIET} == QUIET


def test_they_are_off_even_if_no_file_may_be_written(load):
    assert load("no-files")["handlers"] == []


def test_the_users_variables_win(load, environment):
    environment.update(UCX_HANDLE_ERRORS="bt", UCX_ERROR_SIGNALS="SIGFPE")
    assert load("none")["handlers"] == [signal.SIGFPE]


def test_the_users_configuration_file_wins(load, tmp_path):
    (tmp_path / "ucx.conf").write_text("UCX_HANDLE_ERRORS=bt\nUCX_ERROR_SIGNALS=SIGFPE\n")
    assert load("none")["handlers"] == [signal.SIGFPE]


def test_a_ucx_that_the_program_has_loaded_keeps_its_settings(load):
    outcome = load("preload")
    assert signal.SIGHUP in outcome["handlers"]
    assert outcome["settings"]["UCX_MEM_EVENTS"] == "y"
