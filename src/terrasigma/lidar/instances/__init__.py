"""The parts of `objects`."""
