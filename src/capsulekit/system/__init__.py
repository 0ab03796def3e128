"""Files, processes and the clock."""

from importlib import import_module
from typing import Any


def class_at(place: str) -> Any:
    """`place` is "package.module:Class". A catalog names its classes so, and a hook imports only those that it uses."""
    module, _, name = place.partition(":")
    return getattr(import_module(module), name)
