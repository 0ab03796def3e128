"""One file for each kind of section that wake prints."""
