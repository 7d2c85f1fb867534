"""Whether a delivery meets its contract, from a sample that was judged blind."""
