"""Which session a command or an MCP call comes from."""

import os

from capsulekit.clients.catalog import CLIENTS, client_named
from capsulekit.errors import StoreError
from capsulekit.workspace import Workspace


def calling_session(workspace: Workspace, *, is_long_lived: bool = False) -> str | None:
    """None outside any client. A process that outlives `/clear` keeps the id of the session that started it."""
    clients = [client_named(name) for name in CLIENTS]
    named = [session for client in clients if (session := os.environ.get(client.session_variable or ""))]
    processes = []
    if any(client.marker_variable in os.environ for client in clients if client.marker_variable):
        from capsulekit.system.processes import ancestors

        processes = [process.identity for process in ancestors()]
    if not (named or processes):
        return None
    try:
        return workspace.session_among(named, processes, may_be_stale=is_long_lived)
    except StoreError:  # the verb itself says what is wrong with the store
        return next(iter(named), None)


def is_an_agents(workspace: Workspace) -> bool:
    """Whether a client or a loop has started this command, and not a person."""
    return "CAPSULE_LOOP" in os.environ or calling_session(workspace) is not None
