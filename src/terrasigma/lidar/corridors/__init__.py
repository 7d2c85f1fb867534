"""The analysis behind `corridor`: from labelled points to spans, clearances and faults."""
