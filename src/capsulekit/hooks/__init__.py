"""`capsule hook`: what happens at each moment of a client's session. It knows no client by name."""
