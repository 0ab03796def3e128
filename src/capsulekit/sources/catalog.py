"""The kinds of source, by the name that a `[[section]]` gives them."""

from capsulekit.sources import Traits
from capsulekit.system.registry import class_at

# Only the modules that a workspace uses are imported.
SOURCES = {
    "command": "capsulekit.sources.command:CommandSource",
    "file": "capsulekit.sources.file:FileSource",
    "folder": "capsulekit.sources.folder:FolderSource",
    "git": "capsulekit.sources.git:GitSource",
    "http": "capsulekit.sources.http:HttpSource",
    "imap": "capsulekit.sources.imap:ImapSource",
    "port": "capsulekit.sources.port:PortSource",
    "process": "capsulekit.sources.process:ProcessSource",
    "python": "capsulekit.sources.python:PythonSource",
    "records": "capsulekit.sources.records:RecordsSource",
    "sql": "capsulekit.sources.sql:SqlSource",
}


def traits_of(source: str | None) -> Traits:
    """Hand-written text, and what wake takes from our own store, are no sources of this kind and need no approval."""
    if source not in SOURCES:
        return Traits(needs_approval=False)
    return getattr(class_at(SOURCES[source]), "traits", Traits())
