"""Many tiles as one cloud: their layout, and the sharing out and resuming of work on them."""
