"""A user's prompt: give the few memories that bear on it."""

from capsulekit.clients.client import Client
from capsulekit.clients.events import Event
from capsulekit.internal_workspace import InternalWorkspace
from capsulekit.system.processes import start_no_blas_threads
from capsulekit.text.subjects import has_a_subject


def hint_text(client: Client, event: Event, workspace: InternalWorkspace) -> str:
    """A prompt with nothing to search by opens neither the configuration nor the store."""
    if has_a_subject(event.prompt):
        start_no_blas_threads()
        try:
            return workspace.hint(event.prompt, event.session if client.keeps_hints else None).text
        except Exception as error:  # noqa: BLE001 - the wake text may be in the same reply
            workspace.log_fault(f"no hint was given: {error}")
    return ""
