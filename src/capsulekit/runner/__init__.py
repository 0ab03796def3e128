"""Keeping an agent running: its loop, and the check of its parts."""
