"""Long-term memory: a few curated records that lead back to the full story."""
