"""From a `[[section]]` to the source that feeds it."""

from capsulekit.config.parsing import convert, place_of
from capsulekit.config.paths import CONFIG_FILE
from capsulekit.config.schema import SECTION_KEYS, Section
from capsulekit.errors import BadInput, choose
from capsulekit.sources import SOURCES, Source
from capsulekit.system import class_at
from capsulekit.wake.blocks import OwnSource

OWN_SOURCES = {
    "memories": "capsulekit.wake.sections.memories:MemoriesSource",
    "notes": "capsulekit.wake.sections.standing_notes:NotesSource",
}


def source_of(section: Section) -> Source | OwnSource:
    where, places = place_of(section.title), SOURCES | OWN_SOURCES
    try:
        name = choose("source", section.source or "", sorted(places))
    except BadInput as error:
        raise BadInput(f"{CONFIG_FILE}, {where}: {error}") from None
    source: Source | OwnSource = convert(section.options, class_at(places[name]), where, SECTION_KEYS)
    return source
