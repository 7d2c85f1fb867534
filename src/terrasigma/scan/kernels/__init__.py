"""Compiled loops, apart so that a change elsewhere in `scan` does not compile them anew."""
