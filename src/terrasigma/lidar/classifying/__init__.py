"""The parts of `classify`."""
