"""The audit: what exists, against what wake delivered."""
