"""The benchmark's request, and a plain client for seeding and checking a server."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from .errors import BenchError
from .processes import PATIENCE_SECONDS


@dataclass(frozen=True)
class Api:
    """How a server is spoken to."""

    path: str = "/payments"
    token: str = "bench"
    runs_path: str = "/runs"
    run_field: str = "id"
    """The field of an answer that says which run of the handler made it."""

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}


PAYMENTS = Api()
SANDBOX = Api("/v1/sandbox/payments", "demo_bench", "/v1/sandbox/payments", "run")

# About 250 bytes. The answer repeats most of it and is as long.
BODY = json.dumps(
    {
        "amount": 12950,
        "currency": "EUR",
        "customer": "cus_4f9a1c7e52d8b3607e1d",
        "description": "Order 20417: two pairs of walking boots, wool socks and a tin of wax, "
        "to be collected from the shop on Friday, before closing",
        "metadata": {"channel": "web", "till": 7},
    },
    separators=(",", ":"),
)


def pay(address: str, keys: Iterable[str], api: Api = PAYMENTS) -> list[int]:
    """Posts once per key, and gives the number of the handler's run that made each answer."""
    runs = []
    with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
        for key in keys:
            headers = {**api.headers, "Idempotency-Key": key}
            answer = _exchange(connection, "POST", api.path, BODY, headers, HTTPStatus.CREATED)
            runs.append(int(json.loads(answer)[api.run_field]))
    return runs


def handler_runs(address: str, api: Api = PAYMENTS) -> int:
    return count(address, api.runs_path, api)


def count(address: str, path: str, api: Api = PAYMENTS) -> int:
    with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
        answer = json.loads(_exchange(connection, "GET", path, None, api.headers, HTTPStatus.OK))
    return int(answer["runs"] if isinstance(answer, dict) else answer)


def _exchange(
    connection: HTTPConnection,
    method: str,
    path: str,
    body: str | None,
    headers: dict[str, str],
    expected: HTTPStatus,
) -> bytes:
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        answer = response.read()
    except (OSError, HTTPException) as error:
        raise BenchError(f"{method} {path} failed: {error}") from error
    if response.status != expected:
        raise BenchError(f"{method} {path} answered {response.status}: {answer!r}")
    return answer
