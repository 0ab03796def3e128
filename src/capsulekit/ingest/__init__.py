"""Stores our own copy of each transcript, which outlives the client's."""
