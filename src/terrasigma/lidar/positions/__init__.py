"""The parts of `accuracy`: checkpoints, strips, density and voids."""
