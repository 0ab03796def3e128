"""Files, processes and the clock."""
