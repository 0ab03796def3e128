"""What a person can change with `capsule ui --edit`. Each edit is one verb."""

from collections.abc import Callable
from typing import NamedTuple

from capsulekit.web.visit import Query, number
from capsulekit.workspace import Workspace


class Edit(NamedTuple):
    verb: Callable[[Workspace, Query], object]
    report: str
    question: str = ""  # asked first, of what cannot be taken back


def _correct(workspace: Workspace, form: Query) -> None:
    old = workspace.history(form.get("id", ""))[0]
    workspace.remember(
        form.get("text", ""), replaces=old.capsule_id, trajectory=old.trajectory, tags=old.tags, shared=old.shared
    )


def _forget(workspace: Workspace, form: Query) -> None:
    """Only a memory: the verb would take a transcript's name too."""
    workspace.forget(workspace.history(form.get("id", ""))[0].capsule_id)


EDITS = {
    "pin": Edit(lambda workspace, form: workspace.pin(form.get("id", "")), "Pinned. Every wake gives it now."),
    "unpin": Edit(lambda workspace, form: workspace.unpin(form.get("id", "")), "Unpinned. The memory stays."),
    "correct": Edit(_correct, "Corrected. The new memory has taken the place of this one."),
    "forget": Edit(_forget, "The memory is erased.", "Erase this memory for good? The line that it cites stays."),
    "close": Edit(lambda workspace, form: workspace.close_notes(number(form, "id")), "The note is closed."),
    "done": Edit(
        lambda workspace, form: workspace.done(form.get("id", ""), "settled on the page"), "Recorded as done."
    ),
    "release": Edit(
        lambda workspace, form: workspace.release(form.get("id", ""), "released on the page"),
        "Released. It may run again.",
        "Let this action run again? If it did happen, it will then happen twice.",
    ),
}
