"""Everything that is stored, as JSON Lines, and back."""
