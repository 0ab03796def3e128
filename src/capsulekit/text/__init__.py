"""Words, lines and secrets."""
