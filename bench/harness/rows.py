"""What is measured, and the lead that idem aims for."""

from dataclasses import dataclass
from enum import Enum


class Table(Enum):
    """A generated table of the benchmarks page. Its value is the word in its markers."""

    PEERS = "results"
    REDIS = "redis"
    PROXY = "proxy"


class Store(Enum):
    MEMORY = "memory"
    SQLITE = "SQLite"
    POSTGRES = "Postgres"
    REDIS = "Redis"


class Keys(Enum):
    NEW = "new keys"
    REPLAYED = "replays"
    NONE = "no key"


class Setup(Enum):
    """What stands between a server and a Postgres commit."""

    DIRECT = ""
    COMMIT_DELAY = "1 ms commit delay"
    NETWORK_DELAY = "1 ms round trip"
    PGBOUNCER = "PgBouncer"


class Whole(Enum):
    """What idem's throughput is given as a share of."""

    BARE = "bare axum"
    ONE_SERVER = "one server"


@dataclass(frozen=True)
class Row:
    store: Store
    keys: Keys
    connections: int
    target: float | None = None
    """idem's share of `whole` if there is one, or else its throughput over the best peer's."""
    demo_target: float | None = None
    """The demo's throughput over the best peer's. Without one, the demo does not run."""
    setup: Setup = Setup.DIRECT
    processes: int = 1
    whole: Whole | None = None
    in_transaction: bool = False
    """Whether the handler inserts a row, and saves its response in the same transaction."""

    @property
    def has_peers(self) -> bool:
        return self.processes == 1 and self.setup is not Setup.PGBOUNCER

    @property
    def load(self) -> str:
        servers = f"{self.processes} servers" if self.processes > 1 else ""
        saved = "saved in its transaction" if self.in_transaction else ""
        parts = (self.keys.value, str(self.connections), self.setup.value, servers, saved)
        return ", ".join(part for part in parts if part)

    @property
    def name(self) -> str:
        return f"{self.store.value}, {self.load}"

    @property
    def table(self) -> Table:
        return Table.PEERS


ROWS = (
    Row(Store.SQLITE, Keys.NEW, 64, target=25, demo_target=20),
    Row(Store.SQLITE, Keys.REPLAYED, 64, target=3, demo_target=2),
    Row(Store.SQLITE, Keys.NEW, 1, target=1.8, demo_target=1.5),
    Row(Store.POSTGRES, Keys.NEW, 64, target=4.5, demo_target=4),
    Row(Store.POSTGRES, Keys.NEW, 256, target=6, demo_target=5),
    Row(Store.POSTGRES, Keys.REPLAYED, 64, target=3, demo_target=2.5),
    Row(Store.POSTGRES, Keys.NEW, 1, target=1.2, demo_target=1.2),
    Row(Store.POSTGRES, Keys.NEW, 64, target=2.5, setup=Setup.COMMIT_DELAY),
    Row(Store.POSTGRES, Keys.NEW, 64, target=2, setup=Setup.NETWORK_DELAY),
    Row(Store.POSTGRES, Keys.NEW, 64, target=2, in_transaction=True),
    Row(Store.POSTGRES, Keys.NEW, 1, in_transaction=True),
    Row(Store.POSTGRES, Keys.NEW, 64, processes=2, whole=Whole.ONE_SERVER),
    Row(Store.POSTGRES, Keys.NEW, 64, processes=4, whole=Whole.ONE_SERVER),
    Row(Store.POSTGRES, Keys.NEW, 64, setup=Setup.PGBOUNCER),
    Row(Store.MEMORY, Keys.NEW, 64, target=0.85, demo_target=1.2, whole=Whole.BARE),
)


@dataclass(frozen=True)
class Contest:
    """A row for Redis or for the proxy."""

    setting: str
    keys: Keys
    connections: int
    target: float
    synced: bool | None = None
    """Whether Redis syncs each write. Without it, there is no Redis."""
    is_proxied: bool = False
    is_sized: bool = False
    """Whether this row gives the bytes that a record takes."""

    @property
    def name(self) -> str:
        return f"{self.setting}, {self.keys.value}, {self.connections}"

    @property
    def table(self) -> Table:
        return Table.PROXY if self.is_proxied else Table.REDIS


CONTESTS = (
    Contest("Redis synced", Keys.NEW, 64, target=2, synced=True),
    Contest("Redis synced", Keys.REPLAYED, 64, target=1.5, synced=True),
    Contest("Redis synced", Keys.NEW, 1, target=1, synced=True),
    Contest("Redis unsynced", Keys.NEW, 64, target=2, synced=False, is_sized=True),
    Contest("Redis unsynced", Keys.REPLAYED, 64, target=1.5, synced=False),
    Contest("Redis unsynced", Keys.NEW, 1, target=1, synced=False),
    Contest("proxy", Keys.NONE, 64, target=0.8, is_proxied=True),
    Contest("proxy, memory store", Keys.NEW, 64, target=0.6, is_proxied=True),
    Contest("proxy, synced store", Keys.NEW, 64, target=2, synced=True, is_proxied=True),
    Contest("proxy, unsynced store", Keys.NEW, 64, target=2, synced=False, is_proxied=True),
)
