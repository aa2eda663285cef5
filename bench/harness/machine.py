"""What the figures were measured on."""

import os
import platform
import re
from pathlib import Path

from . import postgres
from .processes import output_of


def filesystem(directory: Path) -> str:
    return output_of(["df", "--output=fstype", directory]).split()[-1]


def describe(directory: Path) -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB of memory, {filesystem(directory)}, Postgres {postgres.version()}"
    )
