"""The benchmark from start to finish: choose, build, run, report."""

import signal
import sys

from . import batches, chart, contests, machine, page, peers, scale, steady, steps, table
from .errors import BenchError
from .options import Options, parse
from .results import Result
from .rows import Setup, Table
from .servers import BARE, DELAY_PROXY


def main() -> int:
    options = parse()
    # Unwind as on Ctrl-C, so that servers are stopped and their files removed.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        _benchmark(options)
    except BenchError as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _benchmark(options: Options) -> None:
    if machine.filesystem(options.directory) in ("tmpfs", "ramfs"):
        raise BenchError(f"{options.directory} is in memory; give --directory a place on a disk")
    if options.steady:
        steady.run(options, options.steady)
    elif options.steps:
        steps.run(options)
    elif options.batches:
        batches.run(options)
    elif options.scale:
        scale.run(options, options.scale)
    elif options.upgrade:
        scale.upgrade(options, options.upgrade)
    else:
        _beside_peers(options)


def _beside_peers(options: Options) -> None:
    plan, further = peers.plan(options), contests.plan(options)
    tables = {row.table for row in plan} | {row.table for row in further}
    if not tables:
        raise BenchError("--table, --only and --servers leave nothing to run")
    if options.write:
        # Better to learn of a missing marker before the runs than after.
        for each in tables:
            page.around(each)
    _prepare_programs(plan, further, build=options.build)
    if plan:
        _run_rows(plan, options)
    for each in Table:
        if chosen := {row: rivals for row, rivals in further.items() if row.table is each}:
            text = contests.run(chosen, options)
            print(text, end="\n\n", flush=True)
            if options.write:
                page.replace(each, f"{text}\n\n{_contest_caption(options)}")


def _prepare_programs(plan: peers.Plan, further: contests.Plan, *, build: bool) -> None:
    programs = [server.program for servers in plan.values() for server in servers]
    programs += [DELAY_PROXY for row in plan if row.setup is Setup.NETWORK_DELAY]
    for rivals in further.values():
        programs += [program for rival in rivals for program in rival.programs]
    for program in dict.fromkeys(programs):
        program.prepare(build=build)


def _run_rows(plan: peers.Plan, options: Options) -> None:
    results: list[Result] = []
    try:
        # The rows before one that fails are still shown.
        results.extend(peers.run(plan, options))
    finally:
        print(table.render(results), end="\n\n", flush=True)
    if options.write:
        page.replace(Table.PEERS, f"{table.render(results)}\n\n{_caption(results, options)}")
        page.PAGE.with_suffix(".svg").write_text(chart.render(results), encoding="utf-8")


def _caption(results: list[Result], options: Options) -> str:
    bare = next(result.medians[BARE] for result in results if BARE in result.medians)
    return (
        f"{_medians(options)} on {machine.describe(options.directory)}. "
        "The load generator, the server and the database share those cores. "
        f"Bare axum serves {bare.per_second:,.0f} requests a second at 64 connections."
    )


def _contest_caption(options: Options) -> str:
    return f"{_medians(options)}. A ratio is the median of the rounds' ratios, with their range."


def _medians(options: Options) -> str:
    return f"Medians of {options.rounds} runs of {options.seconds} s"
