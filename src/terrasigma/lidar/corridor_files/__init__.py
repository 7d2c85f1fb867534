"""What `corridor` writes: layers, tables, profiles and a queue for `review`."""
