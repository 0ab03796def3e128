"""Actions that must not happen twice."""
