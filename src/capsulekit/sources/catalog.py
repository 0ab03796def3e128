"""From a `[[section]]` to the source that feeds it."""

from importlib import import_module

from capsulekit.config.parsing import convert, place_of
from capsulekit.config.schema import FILE_NAME, SECTION_KEYS, Section
from capsulekit.errors import BadInput, choose
from capsulekit.sources import Source
from capsulekit.wake.blocks import OwnSource

# Only the modules that a workspace uses are imported.
SOURCES = {
    "command": "sources.command:CommandSource",
    "file": "sources.file:FileSource",
    "folder": "sources.folder:FolderSource",
    "git": "sources.git:GitSource",
    "http": "sources.http:HttpSource",
    "imap": "sources.imap:ImapSource",
    "memories": "wake.sections.memories:MemoriesSource",
    "notes": "wake.sections.standing_notes:NotesSource",
    "port": "sources.port:PortSource",
    "process": "sources.process:ProcessSource",
    "python": "sources.python:PythonSource",
    "records": "sources.records:RecordsSource",
    "sql": "sources.sql:SqlSource",
}


def source_of(section: Section) -> Source | OwnSource:
    where = place_of(section.title)
    try:
        module, _, name = SOURCES[choose("source", section.source or "", SOURCES)].partition(":")
    except BadInput as error:
        raise BadInput(f"{FILE_NAME}, {where}: {error}") from None
    source: Source | OwnSource = convert(
        section.options, getattr(import_module(f"capsulekit.{module}"), name), where, SECTION_KEYS
    )
    return source
