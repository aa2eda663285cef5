"""The HTTP benchmark behind `bench/run`."""
