"""A large store in which as many records expire as arrive, beside a small one."""

from contextlib import ExitStack
from statistics import median

from . import client, load
from .measure import check_runs, measure
from .options import Options
from .processes import listening, output_of
from .rows import Keys, Row, Store
from .servers import AGED, IDEM, RECORDS
from .stores import Stores

WINDOW_SECONDS = 20
FILL_SECONDS = 3600
# The handler's response with its status and headers, before it is sealed.
RESPONSE_BYTES = 289


def run(options: Options, records: int) -> None:
    for program in (IDEM.program, AGED, RECORDS):
        program.prepare(build=options.build)
    with ExitStack() as cleanup:
        stores = Stores(options.directory, cleanup)
        for store in (Store.SQLITE, Store.POSTGRES):
            row = Row(store, Keys.NEW, 64)
            if not options.only or options.only.search(row.name):
                # Before and after, so that a drift of the machine counts on both sides.
                small = _small(row, stores, options)
                large = _large(row, stores, records, options.minutes)
                small += _small(row, stores, options)
                print(
                    f"{row.name}: {median(large):,.0f} req/s with {records:,} records and "
                    f"{median(small):,.0f} when small, ratio {median(large) / median(small):.2f}"
                )


def _small(row: Row, stores: Stores, options: Options) -> list[float]:
    return [measure(row, IDEM, stores, options.seconds).per_second for _ in range(options.rounds)]


def _large(row: Row, stores: Stores, records: int, minutes: int) -> list[float]:
    rates: list[float] = []
    # The server runs the handler once by itself, for the response that it fills the store with.
    answered = 1
    with stores.fresh(row, IDEM) as store, ExitStack() as running:
        output_of([RECORDS.path, "open", store.url])
        command = (AGED.path, store.url, str(records))
        address = running.enter_context(listening(command, FILL_SECONDS))
        for window in range(1, minutes * 60 // WINDOW_SECONDS + 1):
            traffic = load.send([address], row.connections, WINDOW_SECONDS, [])
            answered += traffic.answered
            check_runs([address], keys=answered, unanswered=window * row.connections)
            rates.append(traffic.answered / traffic.seconds)
            size = store.disk_bytes()
            print(
                f"{row.store.value} {window * WINDOW_SECONDS:>4} s  {rates[-1]:>7,.0f} req/s  "
                f"p99 {traffic.p99_millis:>6.1f} ms  "
                f"unpurged {client.count(address, '/backlog'):>7,}  {size / 1e6:>6,.0f} MB  "
                f"{size // records - RESPONSE_BYTES} B a record beyond the response",
                flush=True,
            )
    return rates
