"""A registry names its classes as text, so that only those in use are imported."""

from importlib import import_module
from typing import Any


def class_at(place: str) -> Any:
    """`place` is "package.module:Class"."""
    module, _, name = place.partition(":")
    return getattr(import_module(module), name)
