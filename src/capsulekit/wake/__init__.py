"""What a new instance is told, in which order, and within which budget."""
