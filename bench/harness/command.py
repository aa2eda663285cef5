"""Runs the idem command on one store."""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .errors import BenchError
from .processes import Command
from .servers import COMMAND, SECRET

POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int


def run(
    url: str, *arguments: str, secrets: str = SECRET, stop: threading.Event | None = None
) -> Finished:
    """Setting `stop` ends the command early."""
    stop = stop or threading.Event()
    environment = {**os.environ, "IDEM_STORE": url, "IDEM_SECRET": secrets}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.monotonic(), 0
        command: Command = [COMMAND.path, *arguments]
        with subprocess.Popen(command, env=environment, stdout=output, stderr=errors) as process:
            while process.poll() is None:
                peak = max(peak, _peak_bytes(process.pid))
                if stop.wait(POLL_SECONDS):
                    process.kill()
        seconds = time.monotonic() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode and not stop.is_set():
            raise BenchError(f"idem {arguments[0]} failed: {errors.read().strip()}")
        return Finished(output.read(), seconds, peak)


@contextmanager
def repeating(url: str, *arguments: str) -> Iterator[None]:
    """Keeps the command running, starting it again whenever it ends."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            run(url, *arguments, stop=stop)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        running.result()


def _peak_bytes(pid: int) -> int:
    """Not from `wait4`, whose figure is never less than that of the parent that forked."""
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) * 1024 if peak else 0
