"""Notes that say the same but for their numbers, as an agent writes them in every loop."""

from collections.abc import Sequence

from capsulekit.store.notes import NoteRow

_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")
_ROUTINE_FROM = 3  # two that differ in a number may be two facts


def collapsed(newest_first: Sequence[NoteRow]) -> list[tuple[NoteRow, str, int]]:
    """The newest of each set, with words for the size of the set, and that size."""
    sets: dict[tuple[str, str], list[NoteRow]] = {}
    for note in newest_first:
        sets.setdefault((note.agent, f"{note.text} {note.why}".lower().translate(_WITHOUT_DIGITS)), []).append(note)
    lines = []
    for same in sets.values():
        is_alike = all(note.text.lower() == same[0].text.lower() for note in same)
        if len(same) >= (2 if is_alike else _ROUTINE_FROM):
            lines.append((same[0], f", {len(same)} times{'' if is_alike else ' with other numbers'}", len(same)))
        else:
            lines += [(note, "", 1) for note in same]
    return sorted(lines, key=lambda line: -line[0].id)
