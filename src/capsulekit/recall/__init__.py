"""Finding memories and transcript lines, by words and by meaning."""
