"""`capsule ui`: a local page."""
