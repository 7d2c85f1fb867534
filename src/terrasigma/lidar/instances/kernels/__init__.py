"""The compiled loops of `objects`. They check no bounds."""
