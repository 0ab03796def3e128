"""`capsule ui`: a local, read-only page."""
