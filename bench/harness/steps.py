"""Operations of several steps beside dbos, the cost of a step, and the size of a label."""

from contextlib import ExitStack
from statistics import median

from .options import Options
from .processes import output_of
from .rounds import interleave, on_postgres, print_table, ratio
from .rows import Store
from .servers import DBOS, RECORDS, STEPS
from .stores import Stores

LENGTHS = (10, 100, 1000)
SIZED_RECORDS = 50_000


def run(options: Options) -> None:
    for program in (STEPS, RECORDS, DBOS):
        program.prepare(build=options.build)
    with ExitStack() as cleanup:
        stores = Stores(options.directory, cleanup)
        _beside_dbos(stores, options)
        _by_length(stores, options)
        _label(stores)


def _beside_dbos(stores: Stores, options: Options) -> None:
    def row(in_progress: int) -> list[str]:
        rivals = {
            name: on_postgres(stores, program, in_progress, 3, options.seconds)
            for name, program in (("idem", STEPS), ("dbos", DBOS))
        }
        ours, theirs = interleave(rivals, options.rounds).values()
        rates = (f"{median(rates):,.0f}" for rates in (ours, theirs))
        return [str(in_progress), *rates, ratio(ours, theirs)]

    header = ["three-step operations in progress", "idem, a second", "dbos", "idem / dbos"]
    print_table(header, [row(64), row(1)])


def _by_length(stores: Stores, options: Options) -> None:
    rivals = {
        f"{steps:,}": on_postgres(stores, STEPS, 1, steps, options.seconds) for steps in LENGTHS
    }
    rates = interleave(rivals, options.rounds).values()
    micros = [
        [1e6 / (rate * steps) for rate in each] for steps, each in zip(LENGTHS, rates, strict=True)
    ]
    print_table(
        ["steps in an operation", "µs a step", f"against {LENGTHS[0]} steps"],
        (
            [name, f"{median(us):,.0f}", ratio(us, micros[0])]
            for name, us in zip(rivals, micros, strict=True)
        ),
    )


def _label(stores: Stores) -> None:
    def bytes_each(store: Store, kind: str) -> float:
        with stores.empty(store) as empty:
            output_of([RECORDS.path, "open", empty.url])
            before = empty.disk_bytes()
            output_of([RECORDS.path, kind, empty.url, str(SIZED_RECORDS)])
            return (empty.disk_bytes() - before) / SIZED_RECORDS

    def row(store: Store) -> list[str]:
        plain, labelled = bytes_each(store, "unlabelled"), bytes_each(store, "labelled")
        sizes = (f"{size:.0f}" for size in (plain, labelled, labelled - plain))
        return [store.value, *sizes, output_of([RECORDS.path, "label-bytes"]).strip()]

    header = ["bytes a record", "no label", "labelled", "added", "the sealed label"]
    print_table(header, [row(Store.SQLITE), row(Store.POSTGRES)])
