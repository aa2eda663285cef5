"""The main table's rows: idem and its demo beside the peers, on memory, SQLite and Postgres."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from .measure import Figures, measure, warmed
from .options import Options
from .results import Result, summarise
from .rows import ROWS, Keys, Row
from .servers import PEERS, Server, entrants
from .stores import Stores

Plan = Mapping[Row, Sequence[Server]]

# Only the best peer is reported, and runs differ by far less than this.
OUT_OF_REACH = 0.6


def plan(options: Options) -> Plan:
    return {
        row: servers
        for row in filter(options.wants_row, ROWS)
        if (servers := [server for server in entrants(row) if options.wants_server(server.name)])
    }


def run(chosen: Plan, options: Options) -> Iterator[Result]:
    with ExitStack() as cleanup:
        stores = Stores(options.directory, cleanup)
        for row, servers in chosen.items():
            yield _run_row(row, servers, stores, options)


def _run_row(row: Row, servers: Sequence[Server], stores: Stores, options: Options) -> Result:
    runs: dict[Server, list[Figures]] = {server: [] for server in servers}
    with ExitStack() as running:

        def turn(server: Server) -> Callable[[], Figures]:
            # Replays leave a store as it is, so one seeding serves every round.
            if row.keys is Keys.REPLAYED:
                return running.enter_context(warmed(row, server, stores, options.seconds))
            return partial(measure, row, server, stores, options.seconds)

        turns = {server: turn(server) for server in servers}
        for round_number in range(options.rounds):
            # Taking turns at going first spreads any drift of the machine over all servers.
            order, first = list(runs), round_number % len(runs)
            for server in order[first:] + order[:first]:
                runs[server].append(turns[server]())
                _show_progress(row, server, runs[server][-1])
            runs = _without_stragglers(runs)
    return summarise(row, runs)


def _without_stragglers(runs: Mapping[Server, list[Figures]]) -> dict[Server, list[Figures]]:
    """Drops each peer whose best run is far below another's worst."""
    rates = {peer: [run.per_second for run in runs[peer]] for peer in PEERS if peer in runs}
    needed = OUT_OF_REACH * max(map(min, rates.values()), default=0)
    return {it: runs[it] for it in runs if it not in rates or max(rates[it]) >= needed}


def _show_progress(row: Row, server: Server, figures: Figures) -> None:
    line = f"{row.name:<48} {server.name:<10} {figures.per_second:>9,.0f} req/s"
    line += f"  p99 {figures.p99_millis:>7.2f} ms"
    if figures.database_micros is not None:
        line += f"  DB CPU {figures.database_micros:>6.1f} µs"
    print(line, file=sys.stderr)
