"""The command line."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

from .rows import CONTESTS, ROWS, Contest, Row, Table

PUBLISHABLE_ROUNDS = 3


@dataclass(frozen=True)
class Options:
    rounds: int
    seconds: int
    table: str | None
    only: re.Pattern[str] | None
    servers: re.Pattern[str] | None
    directory: Path
    build: bool
    write: bool
    steady: int | None
    minutes: int
    steps: bool
    batches: bool
    scale: int | None
    upgrade: int | None

    def wants_row(self, row: Row | Contest) -> bool:
        is_named = not self.only or bool(self.only.search(row.name))
        return is_named and self.table in (None, row.table.name.lower())

    def wants_server(self, name: str) -> bool:
        return not self.servers or bool(self.servers.fullmatch(name))


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Runs idem, its demo and its peers under the same load.",
        epilog="rows:\n" + "\n".join(f"  {row.name}" for row in (*ROWS, *CONTESTS)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--rounds", type=_count, default=PUBLISHABLE_ROUNDS, help="runs per figure (%(default)s)")
    add("--seconds", type=_count, default=5, help="length of a run (%(default)s)")
    add("--table", choices=[table.name.lower() for table in Table], help="run just this table")
    add("--only", type=_pattern, metavar="REGEX", help="rows to run, such as 'postgres.*64$'")
    add("--servers", type=_pattern, metavar="REGEX", help="whole names, such as 'idem|demo'")
    add(
        "--directory",
        type=lambda path: Path(path).resolve(),
        default="/var/tmp",
        help="where the databases go, on the disk to be measured (%(default)s)",
    )
    add("--no-build", dest="build", action="store_false", help="use the servers as last built")
    add("--write", action="store_true", help="put each table into docs/benchmarks.md")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--steps", action="store_true", help="instead, run operations of steps beside dbos")
    instead("--batches", action="store_true", help="instead, run batches beside an inbox table")
    instead(
        "--scale",
        type=_count,
        metavar="RECORDS",
        help="instead, run the idem command on each durable store with this many records",
    )
    instead(
        "--upgrade",
        type=_count,
        metavar="RECORDS",
        help="instead, upgrade each durable store from 0.1.0 with this many records",
    )
    instead(
        "--steady",
        type=_count,
        metavar="RECORDS",
        help="instead, load each durable store while it holds this many records and they expire",
    )
    add("--minutes", type=_count, default=5, help="length of a --steady run (%(default)s)")
    options = Options(**vars(parser.parse_args()))
    if options.write and (options.only or options.servers or options.rounds < PUBLISHABLE_ROUNDS):
        parser.error(
            f"--write needs every row and server of a table, and {PUBLISHABLE_ROUNDS} rounds or "
            "more; choose a table with --table"
        )
    return options


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None
