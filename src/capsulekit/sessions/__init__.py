"""Sessions, the threads that they form, and the handoff of each."""
