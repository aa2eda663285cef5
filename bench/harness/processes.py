"""Finding programs, and running them so that none outlives the benchmark."""

import os
import select
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import BenchError

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 60

Command = Sequence[str | Path]


def tool(name: str, *, package: str, also_in: Sequence[str] = ()) -> str:
    found = shutil.which(name, path=os.pathsep.join([*also_in, *os.get_exec_path()]))
    if found is None:
        raise BenchError(f"{name} is not installed; on Debian it is in the package {package}")
    return found


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def output_of(command: Command, *, user: str | None = None) -> str:
    # Another user may not be allowed in the current directory.
    done = subprocess.run(command, user=user, cwd="/", capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{Path(command[0]).name} failed: {done.stderr or done.stdout}".strip())
    return done.stdout


@contextmanager
def listening(command: Command, patience: float = PATIENCE_SECONDS) -> Iterator[str]:
    """Runs a program that prints `listening on ADDRESS`, and yields that as `host:port`."""
    # In its own session, Ctrl-C reaches only the harness, which then stops things in order.
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    with process:
        try:
            assert process.stdout is not None
            spoke, _, _ = select.select([process.stdout], [], [], patience)
            line = process.stdout.readline() if spoke else ""
            if not line.startswith("listening on "):
                raise BenchError(f"{Path(command[0]).name} did not start")
            yield line.split()[-1].removeprefix("http://")
        finally:
            process.kill()


@contextmanager
def daemon(
    command: Command,
    *,
    user: str | None,
    log: Path,
    ready: Callable[[], bool],
    stop: signal.Signals,
) -> Iterator[int]:
    """Runs a program that has to be asked whether it is ready, and yields its process id."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, user=user, cwd="/", stdout=output, stderr=output, start_new_session=True
        )
    with process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"{Path(command[0]).name} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield process.pid
        finally:
            process.send_signal(stop)


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process and its children, living or reaped."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            # The command's name comes first and may hold spaces.
            fields = stat.read_bytes().rpartition(b")")[2].split()
        except OSError:
            continue
        if pid in (int(stat.parent.name), int(fields[1])):
            ticks += sum(int(field) for field in fields[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")
