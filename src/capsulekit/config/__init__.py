"""`capsule.toml`, and where things are."""
