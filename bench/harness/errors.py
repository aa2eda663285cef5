"""The one error that ends a benchmark."""

from collections.abc import Iterator
from contextlib import contextmanager


class BenchError(Exception):
    """Something is missing, or a run broke a rule and its figures mean nothing."""


@contextmanager
def blaming(server: str, row: str) -> Iterator[None]:
    try:
        yield
    except BenchError as error:
        raise BenchError(f"{server} on {row}: {error}") from error
