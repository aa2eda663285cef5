"""The idem command on a large store, and the upgrade of one that 0.1.0 made."""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from statistics import median

from . import client, command, load
from .errors import BenchError
from .measure import WARM_UP_SECONDS, check_runs
from .options import Options
from .processes import listening, output_of
from .rounds import interleave, print_table, ratio
from .rows import Store
from .servers import COMMAND, IDEM, RECORDS, SECRET
from .stores import Stores

CONNECTIONS = 64
ROTATED_SECRETS = f"{'a5' * 32},{SECRET}"
# The caller of every record, as in bench/src/lib.rs.
CALLER = ("--caller=api-key", "--caller=1")


class _Column:
    """One store's figures, by the name of their row."""

    def __init__(self, records: int) -> None:
        self.records = records
        self.cells: dict[str, str] = {}
        self.peak_bytes = 0

    def add_scan(self, name: str, runs: Sequence[command.Finished]) -> None:
        self._add(f"`{name}`, records a second", self.records / _seconds(runs), runs)

    def add_lookup(self, name: str, runs: Sequence[command.Finished]) -> None:
        self._add(f"`{name}`, ms", _seconds(runs) * 1e3, runs)

    def _add(self, row: str, figure: float, runs: Sequence[command.Finished]) -> None:
        self.cells[row] = f"{figure:,.0f}"
        self.peak_bytes = max(self.peak_bytes, *(run.peak_bytes for run in runs))
        print(f"{row:<42} {self.cells[row]:>12}", file=sys.stderr)


def run(options: Options, records: int) -> None:
    for program in (RECORDS, IDEM.program, COMMAND):
        program.prepare(build=options.build)
    chosen = _chosen(options, Store.SQLITE, Store.POSTGRES, Store.REDIS)
    with ExitStack() as cleanup:
        stores = Stores(options.directory, cleanup)
        columns = [_time_commands(stores, store, records, options) for store in chosen]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table([f"{records:,} records", *(store.value for store in chosen)], rows)


def upgrade(options: Options, records: int) -> None:
    for program in (RECORDS, IDEM.program):
        program.prepare(build=options.build)

    def row(store: Store) -> list[str]:
        with stores.empty(store) as empty:
            output_of([RECORDS.path, "first-release", empty.url])
            key = _fill(empty.url, "unlabelled", records)
            first, later = (float(output_of([RECORDS.path, "open", empty.url])) for _ in range(2))
            with listening([IDEM.program.path, empty.url]) as address:
                _check_replays(address, key)
        return [store.value, f"{records:,}", f"{first * 1e3:,.0f}", f"{later * 1e3:,.0f}"]

    with ExitStack() as cleanup:
        stores = Stores(options.directory, cleanup)
        rows = [row(store) for store in _chosen(options, Store.SQLITE, Store.POSTGRES)]
    print_table(["store", "records", "ms to start and upgrade", "ms to start again"], rows)


def _chosen(options: Options, *stores: Store) -> list[Store]:
    chosen = [store for store in stores if not options.only or options.only.search(store.value)]
    if not chosen:
        raise BenchError("--only leaves no store to run")
    return chosen


def _time_commands(stores: Stores, store: Store, records: int, options: Options) -> dict[str, str]:
    column = _Column(records)
    with stores.empty(store) as first:
        if store is Store.REDIS:
            # Only a table can be filled directly.
            with stores.empty(Store.SQLITE) as source:
                key = _create(source.url, records)
                command.run(source.url, "copy", f"--to={first.url}")
        else:
            key = _create(first.url, records)
        _read(column, first.url, key, options.rounds)
        with stores.empty(store) as second:
            _rewrite(column, first.url, second.url)
        _resolve(column, first.url)
        column.cells["peak MB of any command"] = f"{column.peak_bytes / 1e6:.0f}"
        return column.cells | _serve(first.url, key, options)


def _create(url: str, records: int) -> str:
    output_of([RECORDS.path, "open", url])
    return _fill(url, "labelled", records)


def _fill(url: str, kind: str, records: int) -> str:
    """Gives one of the keys."""
    start = time.monotonic()
    key = output_of([RECORDS.path, kind, url, str(records)]).strip()
    print(f"filled in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return key


def _read(column: _Column, url: str, key: str, rounds: int) -> None:
    def repeated(*arguments: str) -> list[command.Finished]:
        return [command.run(url, *arguments, "--json") for _ in range(rounds)]

    for name in ("stats", "check"):
        column.add_scan(name, runs := repeated(name))
        _expect(runs[-1], "records", column.records)
    column.add_scan("list --key", runs := repeated("list", "--key", key))
    _expect(runs[-1], "key", key)
    column.add_lookup("show ID", runs := repeated("show", json.loads(runs[-1].output)["id"]))
    _expect(runs[-1], "key", key)
    column.add_lookup("migrate", repeated("migrate"))


def _rewrite(column: _Column, url: str, copy: str) -> None:
    """Each of these changes every record, so it runs once."""
    for name, where, arguments, counted in (
        ("copy", url, [f"--to={copy}"], "copied"),
        ("reseal", copy, [], "resealed"),
        ("erase", copy, [*CALLER, "--yes"], "erased"),
    ):
        done = command.run(where, name, *arguments, "--json", secrets=ROTATED_SECRETS)
        _expect(done, counted, column.records)
        column.add_scan(name, [done])


def _resolve(column: _Column, url: str) -> None:
    output_of([RECORDS.path, "interrupted", url])
    found = command.run(url, "list", "--state=interrupted", "--json")
    _expect(found, "state", "interrupted")
    column.add_scan("list --state", [found])
    done = command.run(url, "resolve", json.loads(found.output)["id"], "--result=1", "--json")
    _expect(done, "state", "completed")
    column.add_lookup("resolve ID", [done])


def _expect(done: command.Finished, field: str, value: object) -> None:
    if [json.loads(line).get(field) for line in done.output.splitlines()] != [value]:
        raise BenchError(f"idem did not give one line whose {field} is {value}:\n{done.output}")


def _seconds(runs: Sequence[command.Finished]) -> float:
    return median(run.seconds for run in runs)


def _serve(url: str, key: str, options: Options) -> dict[str, str]:
    with listening([IDEM.program.path, url]) as address:
        _check_replays(address, key)
        sent = [load.send([address], CONNECTIONS, WARM_UP_SECONDS, [])]

        def rate(*, scanning: bool) -> float:
            with command.repeating(url, "list", "--key", key) if scanning else nullcontext():
                sent.append(load.send([address], CONNECTIONS, options.seconds, []))
            return sent[-1].answered / sent[-1].seconds

        rivals = {"alone": lambda: rate(scanning=False), "scanned": lambda: rate(scanning=True)}
        alone, scanned = interleave(rivals, options.rounds).values()
        answered = sum(traffic.answered for traffic in sent)
        check_runs([address], keys=answered, unanswered=len(sent) * CONNECTIONS)
    return {
        "a server's req/s": f"{median(alone):,.0f}",
        "during a scan": f"{median(scanned):,.0f}",
        "share kept": ratio(scanned, alone),
    }


def _check_replays(address: str, key: str) -> None:
    """Shows that the filled records are real ones."""
    client.pay(address, [key])
    check_runs([address], keys=0, unanswered=0)
