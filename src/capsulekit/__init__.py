"""Continuity for AI agents that lose their context."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from capsulekit.errors import ActionDone as ActionDone
    from capsulekit.errors import ActionInDoubt as ActionInDoubt
    from capsulekit.errors import ActionRefused as ActionRefused
    from capsulekit.errors import ActionRunning as ActionRunning
    from capsulekit.errors import BadInput as BadInput
    from capsulekit.errors import CapsuleError as CapsuleError
    from capsulekit.errors import ModelError as ModelError
    from capsulekit.errors import NotStarted as NotStarted
    from capsulekit.errors import NoWorkspace as NoWorkspace
    from capsulekit.errors import StaleClaim as StaleClaim
    from capsulekit.errors import StoreError as StoreError
    from capsulekit.ledger.once import Outcome as Outcome
    from capsulekit.sources import Reading as Reading
    from capsulekit.sources import Request as Request
    from capsulekit.workspace import Workspace as Workspace
    from capsulekit.workspace import init as init
    from capsulekit.workspace import open as open  # noqa: A004

# Loaded on first use, so that a short-lived command pays only for the modules it needs.
_MODULES = {
    "ActionDone": "errors",
    "ActionInDoubt": "errors",
    "ActionRunning": "errors",
    "ActionRefused": "errors",
    "BadInput": "errors",
    "ModelError": "errors",
    "NoWorkspace": "errors",
    "CapsuleError": "errors",
    "NotStarted": "errors",
    "Outcome": "ledger.once",
    "Reading": "sources",
    "Request": "sources",
    "StaleClaim": "errors",
    "StoreError": "errors",
    "Workspace": "workspace",
    "init": "workspace",
    "open": "workspace",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'capsulekit' has no attribute {name!r}")
    return getattr(import_module(f"capsulekit.{_MODULES[name]}"), name)
