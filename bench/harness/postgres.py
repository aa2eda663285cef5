"""A throwaway Postgres cluster, and PgBouncer in front of it."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .processes import LOOPBACK, daemon, free_port, output_of, tool

ROLE = "postgres"
FIRST_DATABASE = "postgres"
LOG_FILES = 32
# Neither Postgres nor PgBouncer will run as root.
SYSTEM_USER = "postgres" if os.geteuid() == 0 else None

SETTINGS = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
    "fsync": "on",
    "synchronous_commit": "on",
    "max_connections": "200",
    # So that no checkpoint falls into one run by chance.
    "max_wal_size": "8GB",
    "min_wal_size": "1GB",
    # Room for the index of the largest table, as a server that holds one would have.
    "shared_buffers": "2GB",
}


@dataclass(frozen=True)
class Database:
    port: int
    name: str

    def url(self, address: str) -> str:
        return f"postgres://{ROLE}@{address}/{self.name}"

    def size(self) -> int:
        return int(self.execute("SELECT pg_database_size(current_database())"))

    def execute(self, *statements: str) -> str:
        psql = _client("psql", self.port, self.name)
        options = ("--no-psqlrc", "--set=ON_ERROR_STOP=1", "-At")
        return output_of([*psql, *options, *(f"--command={each}" for each in statements)])


@dataclass(frozen=True)
class Cluster:
    pid: int
    port: int
    directory: Path

    @contextmanager
    def database(self, *, commit_delay_micros: int) -> Iterator[Database]:
        name = f"bench_{secrets.token_hex(8)}"
        self._execute(
            f"CREATE DATABASE {name}",
            f"ALTER DATABASE {name} SET commit_delay = {commit_delay_micros}",
            f"ALTER DATABASE {name} SET commit_siblings = 0",
            "CHECKPOINT",
        )
        yield Database(self.port, name)
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def make_log_files(self) -> None:
        """A server that has run for a while reuses its log files. A new one stalls to create each."""
        write_and_switch = "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()"
        self._execute(*[write_and_switch] * LOG_FILES, "CHECKPOINT")

    def _execute(self, *statements: str) -> None:
        Database(self.port, FIRST_DATABASE).execute(*statements)


def version() -> str:
    return output_of([_program("postgres"), "--version"]).split()[2]


@contextmanager
def cluster(parent: Path) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="idem-bench-postgres-", dir=parent) as name:
        directory, port = Path(name), free_port()
        if SYSTEM_USER:
            shutil.chown(directory, SYSTEM_USER)
        data = f"--pgdata={directory / 'data'}"
        # The C locale compares fastest, which helps the peers: their keys are text.
        options = (f"--username={ROLE}", "--auth=trust", "--locale=C", "--encoding=UTF8")
        output_of([_program("initdb"), data, *options], user=SYSTEM_USER)
        settings = [f"--{setting}={value}" for setting, value in SETTINGS.items()]
        with daemon(
            [_program("postgres"), "-D", directory / "data", f"--port={port}", *settings],
            user=SYSTEM_USER,
            log=directory / "postgres.log",
            ready=lambda: _accepts_connections(port),
            stop=signal.SIGQUIT,
        ) as pid:
            started = Cluster(pid, port, directory)
            started.make_log_files()
            yield started


@contextmanager
def pgbouncer(upstream: Cluster) -> Iterator[str]:
    """Yields the address of a PgBouncer in transaction mode."""
    port, config = free_port(), upstream.directory / "pgbouncer.ini"
    config.write_text(
        "[databases]\n"
        f"* = host={LOOPBACK} port={upstream.port} user={ROLE}\n"
        "[pgbouncer]\n"
        f"listen_addr = {LOOPBACK}\n"
        f"listen_port = {port}\n"
        "unix_socket_dir =\n"
        "auth_type = any\n"
        "pool_mode = transaction\n"
    )
    config.chmod(0o644)
    with daemon(
        [tool("pgbouncer", package="pgbouncer", also_in=["/usr/sbin"]), config],
        user=SYSTEM_USER,
        log=upstream.directory / "pgbouncer.log",
        ready=lambda: _accepts_connections(port),
        stop=signal.SIGKILL,
    ):
        yield f"{LOOPBACK}:{port}"


def _program(name: str) -> str:
    # Debian keeps the server's programs off the PATH.
    newest_first = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    return tool(name, package="postgresql", also_in=newest_first)


def _client(name: str, port: int, database: str = FIRST_DATABASE) -> list[str]:
    where = (f"--host={LOOPBACK}", f"--port={port}", f"--username={ROLE}", f"--dbname={database}")
    return [_program(name), *where]


def _accepts_connections(port: int) -> bool:
    return subprocess.run([*_client("pg_isready", port), "--quiet"], check=False).returncode == 0
