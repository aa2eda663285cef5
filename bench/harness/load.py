"""Load from wrk."""

import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import client
from .errors import BenchError
from .processes import PATIENCE_SECONDS, output_of, tool

SCRIPT = Path(__file__).with_name("load.lua")


@dataclass(frozen=True)
class Traffic:
    answered: int
    seconds: float
    p99_millis: float
    early_keys: list[str]
    """A few of the first new keys that were sent."""


def send(
    addresses: Sequence[str],
    connections: int,
    seconds: int,
    replay: Sequence[str],
    *,
    api: client.Api = client.PAYMENTS,
    keyed: bool = True,
) -> Traffic:
    """Spreads `connections` over the servers. Keys are drawn from `replay`, or new if it is empty."""
    variables = (
        f"BENCH_ADDRESSES={' '.join(addresses)}",
        f"BENCH_BODY={client.BODY}",
        f"BENCH_KEYED={keyed}",
        f"BENCH_SEED={secrets.randbits(48)}",
    )
    options = (
        f"--threads={_threads(len(addresses), connections)}",
        f"--connections={connections}",
        f"--duration={seconds}s",
        f"--timeout={PATIENCE_SECONDS}s",
        f"--script={SCRIPT}",
        *(f"--header={name}: {value}" for name, value in api.headers.items()),
    )
    wrk, url = tool("wrk", package="wrk"), f"http://{addresses[0]}{api.path}"
    output = output_of(["env", *variables, wrk, *options, url, "--", *replay])
    report = json.loads(output.splitlines()[-1])
    if report["refused"] or report["broken"] or not report["answered"]:
        raise BenchError(
            f"{report['answered']} answers, {report['refused']} of them with an error status, "
            f"and {report['broken']} socket errors"
        )
    return Traffic(
        answered=report["answered"],
        seconds=report["micros"] / 1e6,
        p99_millis=report["p99_micros"] / 1e3,
        early_keys=report["early_keys"].split(),
    )


def _threads(servers: int, connections: int) -> int:
    """A thread talks to one server. Up to a quarter of the cores, dividing connections evenly."""
    threads, cores = servers, len(os.sched_getaffinity(0))
    while threads * 2 <= cores // 4 and connections % (threads * 2) == 0:
        threads *= 2
    return threads
