"""The programs that take part, and how each is built."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .client import PAYMENTS, SANDBOX, Api
from .errors import BenchError
from .processes import LOOPBACK, Command, tool
from .rows import Row, Store, Whole

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target").resolve()
# As in bench/src/lib.rs.
SECRET = "5a" * 32


@dataclass(frozen=True)
class Program:
    name: str
    target_dir: Path
    cargo_args: tuple[str, ...]
    cargo_command: tuple[str, ...] = ("build", "--release")

    @property
    def path(self) -> Path:
        folder = "bin" if "install" in self.cargo_command else "release"
        return self.target_dir / folder / self.name

    def prepare(self, *, build: bool) -> None:
        if build:
            self._build()
        elif not self.path.exists():
            raise BenchError(f"{self.path} is not built; run without --no-build")

    def _build(self) -> None:
        cargo = tool("cargo", package="cargo")
        command = [cargo, *self.cargo_command, "--target-dir", str(self.target_dir)]
        if subprocess.run([*command, *self.cargo_args], cwd=ROOT, check=False).returncode:
            raise BenchError(f"cannot build {self.name}")


def _plain(program: Path, row: Row, url: str, _: Path) -> Command:
    return [program, url, *(["in-transaction"] if row.in_transaction else [])]


def _demo(program: Path, _: Row, url: str, folder: Path) -> Command:
    options = (f"--listen={LOOPBACK}:0", f"--store={url}", f"--data={folder / 'demo.db'}")
    return ["env", f"IDEM_SECRET={SECRET}", program, "serve", *options]


@dataclass(frozen=True)
class Server:
    name: str
    program: Program
    stores: tuple[Store, ...] = tuple(Store)
    saves_in_transaction: bool = False
    api: Api = PAYMENTS
    command: Callable[[Path, Row, str, Path], Command] = _plain
    """Given the program, the row, the store's URL and a folder for other files."""


def _own(binary: str) -> Program:
    return Program(binary, TARGET, ("-p", "idem-bench", "--bin", binary))


def _peer(folder: str) -> Program:
    return Program(f"peer-{folder}", TARGET / "peers", _peer_arguments(folder))


def _autumn(binary: str, feature: str) -> Program:
    # Its build is long and shares little with the others', so it does not hold up their folder.
    arguments = (*_peer_arguments("autumn"), "--features", feature, "--bin", binary)
    return Program(binary, TARGET / "peers" / "autumn", arguments)


def _peer_arguments(folder: str) -> tuple[str, ...]:
    manifest = f"bench/peers/{folder}/Cargo.toml"
    return ("--locked", "--ignore-rust-version", "--manifest-path", manifest)


DELAY_PROXY = _own("delay")
AGED = _own("aged")
BATCHES = _own("batches")
RECORDS = _own("records")
STEPS = _own("steps")
COMMAND = Program("idem", TARGET, ("-p", "idem-cli"))
DBOS = _peer("dbos")
CRATESTACK_REDIS = _peer("cratestack-redis")
IDEMPOTENT = Server("idempotent", _peer("idempotent"), (Store.MEMORY,))
AUTUMN = Server(
    "autumn-web",
    _autumn("peer-autumn", "postgres"),
    (Store.MEMORY, Store.POSTGRES),
    saves_in_transaction=True,
)
IDEMPOTENT_PROXY = Program(
    "idempotent-proxy-server",
    TARGET / "peers" / "proxy",
    ("--locked", "--root", str(TARGET / "peers" / "proxy"), "idempotent-proxy-server@1.2.2"),
    cargo_command=("install",),
)
IDEM = Server("idem", _own("server"), saves_in_transaction=True)
DEMO = Server("demo", Program("idem-demo", TARGET, ("-p", "idem-demo")), api=SANDBOX, command=_demo)
BARE = Server("bare", IDEM.program)
ONE_SERVER = Server("one-server", IDEM.program)
WHOLES = {Whole.BARE: BARE, Whole.ONE_SERVER: ONE_SERVER}
PEERS = (
    IDEMPOTENT,
    Server("rustango", _peer("rustango"), (Store.SQLITE, Store.POSTGRES)),
    Server("cratestack", _peer("cratestack"), (Store.POSTGRES,)),
    AUTUMN,
    Server(AUTUMN.name, _autumn("peer-autumn-sqlite", "sqlite"), (Store.SQLITE,)),
)


def entrants(row: Row) -> list[Server]:
    servers = [IDEM, *([DEMO] if row.demo_target else []), *(PEERS if row.has_peers else [])]
    servers += [WHOLES[row.whole]] if row.whole else []
    return [
        server
        for server in servers
        if row.store in server.stores and (server.saves_in_transaction or not row.in_transaction)
    ]
