"""The servers on Redis and the proxies, and how each is started."""

import socket
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from signal import SIGTERM

from . import client, servers
from .processes import LOOPBACK, Command, daemon, free_port, listening, tool
from .redis import Redis
from .servers import BARE, COMMAND, IDEM, SECRET, Program

NGINX_SETTINGS = """
daemon off;
worker_processes auto;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    keepalive_requests 1000000000;
    upstream service {{ server {upstream}; keepalive 256; keepalive_requests 1000000000; }}
    server {{
        listen {address} reuseport;
        location / {{
            proxy_pass http://service;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"""


@dataclass(frozen=True)
class Running:
    address: str
    handler: str
    """The address of the program that counts the handler's runs."""
    api: client.Api = client.PAYMENTS


@dataclass(frozen=True)
class Rival:
    name: str
    programs: Sequence[Program]
    start: Callable[[ExitStack, Redis | None], Running]
    remembers: bool = True


def _server(name: str, program: Program) -> Rival:
    def start(cleanup: ExitStack, redis: Redis | None) -> Running:
        assert redis is not None
        url = redis.url_for_idem if name == IDEM.name else redis.url
        address = cleanup.enter_context(listening([program.path, url]))
        return Running(address, address)

    return Rival(name, [program], start)


def _idem_proxy(cleanup: ExitStack, redis: Redis | None) -> Running:
    upstream = _upstream(cleanup)
    command: Command = [
        *("env", f"IDEM_SECRET={SECRET}", COMMAND.path, "proxy", "--log-level=warn"),
        f"--listen={LOOPBACK}:0",
        f"--upstream=http://{upstream}",
        f"--store={redis.url_for_idem if redis else 'memory:'}",
        # As its peer does without tokens.
        "--shared-caller",
    ]
    return Running(cleanup.enter_context(listening(command)), upstream)


def _nginx(cleanup: ExitStack, _: Redis | None) -> Running:
    upstream, folder, port = _upstream(cleanup), _folder(cleanup), free_port()
    address = f"{LOOPBACK}:{port}"
    (folder / "nginx.conf").write_text(NGINX_SETTINGS.format(upstream=upstream, address=address))
    nginx = tool("nginx", package="nginx-light", also_in=["/usr/sbin"])
    _serve(cleanup, [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder, port)
    return Running(address, upstream)


def _idempotent_proxy(cleanup: ExitStack, redis: Redis | None) -> Running:
    assert redis is not None
    upstream, folder, port = _upstream(cleanup), _folder(cleanup), free_port()
    (folder / ".env").write_text(
        f"SERVER_ADDR={LOOPBACK}:{port}\n"
        f"REDIS_URL={redis.url}\n"
        # It reaches a plain HTTP upstream only by such an alias.
        f"URL_PAYMENTS=http://{upstream}{client.PAYMENTS.path}\n"
        # This is also how long it keeps a record.
        "REQUEST_TIMEOUT=3600000\n"
        "LOG_LEVEL=warn\n"
    )
    _serve(cleanup, ["env", "-i", "-C", folder, servers.IDEMPOTENT_PROXY.path], folder, port)
    return Running(f"{LOOPBACK}:{port}", upstream, client.Api("/URL_PAYMENTS"))


def _upstream(cleanup: ExitStack) -> str:
    return cleanup.enter_context(listening([BARE.program.path, "none"]))


def _folder(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="idem-bench-")))


def _serve(cleanup: ExitStack, command: Command, folder: Path, port: int) -> None:
    def ready() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    cleanup.enter_context(daemon(command, user=None, log=folder / "log", ready=ready, stop=SIGTERM))


ON_REDIS = (
    _server(IDEM.name, IDEM.program),
    _server("cratestack", servers.CRATESTACK_REDIS),
    _server("idempotent", servers.IDEMPOTENT.program),
    _server(servers.AUTUMN.name, servers.AUTUMN.program),
)
IDEM_PROXY = Rival(IDEM.name, [BARE.program, COMMAND], _idem_proxy)
NGINX = Rival("nginx", [BARE.program], _nginx, remembers=False)
IDEMPOTENT_PROXY = Rival(
    "idempotent-proxy", [BARE.program, servers.IDEMPOTENT_PROXY], _idempotent_proxy
)
