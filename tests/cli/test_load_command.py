"""shmds-load as a command: usage, holding, signals and the terminal."""

import contextlib
import fcntl
import os
import pty
import re
import signal
import subprocess
import sys
import termios
import time

import numpy as np
import pytest
from loading import assert_same, npy_with_header, parse_dump, write


@pytest.fixture(autouse=True)
def small_file(loader):
    np.save("x.npy", np.arange(3))


def test_a_forgotten_name_does_not_swallow_the_first_file(loader):
    np.save("y.npy", np.arange(3))
    done = loader.run("x.npy", "y.npy", "--", "true")
    assert done.returncode == 2 and b"x.npy is a file; give a NAME" in done.stderr
    assert loader.run("x.npy", "x.npy", "y.npy", "--", "true").returncode == 0


def default_signals():
    """The program that started the tests may have set some signals to be ignored."""
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def started(loader, *arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "preexec_fn": default_signals}
    with subprocess.Popen([loader.program, *arguments], **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def on_terminal(loader, *arguments, columns=0):
    def take_terminal():
        default_signals()
        os.setsid()
        fcntl.ioctl(2, termios.TIOCSCTTY, 0)

    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    options = {"stderr": terminal, "env": {**os.environ, "TERM": "xterm"}}
    with started(loader, *arguments, preexec_fn=take_terminal, **options) as process:
        yield process, keyboard
    os.close(terminal)
    os.close(keyboard)


def read_until(descriptor, text):
    seen = b""
    while text not in seen:
        seen += os.read(descriptor, 4096)
    return seen


def dump(loader):
    return subprocess.run([loader.dump, "data"], capture_output=True, check=False)


def test_help_and_version_go_to_standard_output(loader):
    for flag, start in [("--help", b"Usage: shmds-load NAME"), ("--version", b"shmds-load 0.")]:
        done = loader.run(flag)
        assert (done.returncode, done.stderr) == (0, b"")
        assert done.stdout.startswith(start)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("", "give a NAME"),
        ("data", "at least one SOURCE"),
        ("data -- true", "at least one SOURCE"),
        ("data x.npy --", "give a COMMAND"),
        ("data x.npy --bogus", "no option --bogus"),
        ("data x.npy python3 -u", "goes after --"),
        ("data x.npy --numa", "--numa needs a value"),
        ("data x.npy --shard --replicate", "one of"),
        ("data x.npy --shard --persistent", "shard cannot be persistent"),
        ("data x.npy --mask", "before their SOURCE"),
        ("data --dtype real x.npy", "not an element type"),
        ("data --shape 2,-1 x.npy", "--shape takes"),
        ("data --shape 2, x.npy", "--shape takes"),
        ("data --offset 1k x.npy", "--offset takes"),
    ],
)
def test_wrong_usage_exits_with_2(loader, arguments, text):
    done = loader.run(*arguments.split())
    assert (done.returncode, done.stdout) == (2, b"")
    assert text in done.stderr.decode()


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["true"], 0),
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -9 $$"], 137),
        (["sh", "-c", "kill -PIPE $$"], 141),
        (["./no-such-command"], 127),
        (["./x.npy"], 126),
    ],
)
def test_the_commands_status_is_passed_on(loader, command, status):
    def ignore_children():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    done = loader.run("data", "x.npy", "--", *command, preexec_fn=ignore_children)
    assert (done.returncode, loader.leftovers()) == (status, [])


def test_the_command_gets_its_arguments_input_and_the_namespace(loader):
    script = 'cat; echo "$SHMDS_NAMESPACE $1"; ls "$SHMDS_DIR"'
    command = ["sh", "-c", script, "sh", "--help"]
    done = loader.run("--namespace", "mine", "-q", "data", "x.npy", "--", *command, input=b"in ")
    assert done.stdout.decode() == f"in mine --help\nshmds-{os.geteuid()}@mine@data\n"
    assert done.stderr == b""


def test_a_numa_policy_reaches_the_library(loader):
    assert_same(loader.load("x.npy", "--numa", "auto"), {"x": np.arange(3)})
    assert "sideways" in loader.refusal("x.npy", "--numa", "sideways")


def test_a_persistent_dataset_stays_and_other_files_conflict(loader):
    assert loader.run("data", "x.npy", "--persistent").returncode == 0
    assert loader.run("data", os.path.abspath("x.npy"), "--persistent").returncode == 0
    os.remove("x.npy")
    np.save("x.npy", np.arange(4))
    done = loader.run("data", "x.npy", "--persistent")
    assert done.returncode == 1
    assert b"changed" in done.stderr
    assert_same(parse_dump(dump(loader).stdout), {"x": np.arange(3)})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_without_a_command_it_holds_until_interrupted(loader, number):
    with started(loader, "data", "x.npy") as process:
        assert b"3 rows, 1 column, 24 B; holding" in process.stderr.readline()
        assert_same(parse_dump(dump(loader).stdout), {"x": np.arange(3)})
        process.send_signal(number)
        assert (process.wait(60), loader.leftovers()) == (0, [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_command_which_still_finds_the_dataset(loader, number):
    script = f"""import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [{int(number)}])
print(flush=True)
signal.sigwait([{int(number)}])
os.execv({str(loader.dump)!r}, ["dump", "data"])"""
    with started(loader, "data", "x.npy", "--", sys.executable, "-c", script) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert_same(parse_dump(process.stdout.read()), {"x": np.arange(3)})
        assert (process.wait(60), loader.leftovers()) == (0, [])


def test_an_ignored_signal_stays_ignored(loader):
    command = ["nohup", loader.program, "data", "x.npy", "--", "sh", "-c", "kill -HUP $$ $PPID"]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_ctrl_c_reaches_the_command_once(loader):
    script = """import signal
awaited = [signal.SIGINT, signal.SIGTERM]
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
for _ in range(2):
    print(flush=True)
    last = signal.sigwait(awaited)
raise SystemExit(int(last))"""
    with on_terminal(loader, "data", "x.npy", "--", sys.executable, "-c", script) as (
        process,
        keys,
    ):
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)  # so that a second SIGINT cannot merge with the first
        os.waitpid(process.pid, os.WUNTRACED)
        os.write(keys, b"\x03")
        process.stdout.readline()
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == signal.SIGTERM


def test_ctrl_c_during_a_load_leaves_nothing(loader):
    header = npy_with_header("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 150000000)}")
    os.truncate(write("slow.npy", header), len(header) + 300_000_000)
    with started(loader, "data", "slow.npy", "--persistent", "--", "echo", "ran") as process:
        while not loader.leftovers() and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
        output, messages = process.communicate(timeout=60)
    assert (process.returncode, output, loader.leftovers()) == (130, b"", [])
    assert b"Interrupt" in messages


def test_the_progress_bar_shows_only_on_a_terminal(loader):
    with on_terminal(loader, "data", "x.npy", "--", "true") as (process, screen):
        shown = read_until(screen, b"\n")
        assert process.wait(60) == 0
    assert b"reading    [" in shown
    assert b"\r\x1b[Kshmds-load: " in shown
    assert loader.run("data", "x.npy", "--", "true").stderr.decode() == (
        'shmds-load: "data" is ready in namespace "default": 3 rows, 1 column, 24 B\n'
    )


def test_a_narrow_progress_bar_shows_only_whole_figures(loader):
    size = r"[\d.]+ (B|KiB)"
    whole = rf"\w+ +(\[[# ]{{24}}\] +)?(0|100)%  {size} of {size}|\w+\.\.\."
    cut = rf"(\w+ +((0|100)% +({size} (of )?)?)?)?\.\.\.|"
    for columns in range(2, 62):
        with on_terminal(loader, "data", "x.npy", "--", "true", columns=columns) as (load, screen):
            *bars, _ = read_until(screen, b"\n").decode().split("\r\x1b[K")[1:]
            assert load.wait(60) == 0
        assert bars
        for bar in bars:
            assert len(bar) < columns
            assert re.fullmatch(f"{whole}|{cut}", bar)
        assert columns < 30 or any(re.search(rf"%  {size} of {size}$", bar) for bar in bars)


def run_ranks(loader, sources, *arguments):
    """One rank for each source, all on this host."""
    os.mkdir("meeting")
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank, source in enumerate(sources):
            place = {"SHMDS_RANK": str(rank), "SHMDS_SIZE": str(len(sources))}
            env = {**os.environ, **place, "SHMDS_RENDEZVOUS": os.path.abspath("meeting")}
            ranks.append(stack.enter_context(started(loader, "data", source, *arguments, env=env)))
        return [(*rank.communicate(timeout=60), rank.returncode) for rank in ranks]


@pytest.mark.parametrize("layout", ["--shard", "--replicate"])
def test_every_rank_runs_the_command_and_only_the_first_speaks(loader, layout):
    ranks = run_ranks(loader, ["x.npy"] * 3, layout, "--", loader.dump, "data")
    for rank, (output, messages, status) in enumerate(ranks):
        assert (status, bool(messages)) == (0, rank == 0), messages
        assert_same(parse_dump(output), {"x": np.arange(3)})


def test_a_file_that_one_rank_lacks_fails_all(loader):
    for output, messages, status in run_ranks(loader, ["x.npy", "y.npy"], "--shard", "--", "echo"):
        assert (status, output) == (1, b"")
        assert b'no file "y.npy"' in messages
    assert loader.leftovers() == []
