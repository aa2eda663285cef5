"""The one error that ends a benchmark."""


class BenchError(Exception):
    """Something is missing, or a run broke a rule and its figures mean nothing."""
