"""Formats in which each entry names the one before it, so that going back shows as a new child of an old entry."""

from msgspec import Struct

from capsulekit.readers import Rewind
from capsulekit.readers.content import keep_latest

_REMEMBERED = 500


class Branch(Struct):
    prompts_after: dict[str, int] = {}  # for each recent entry, the line of the first prompt after it, or 0

    def add(self, line: int, entry: str, parent: str | None, *, is_prompt: bool) -> list[Rewind]:
        """Takes back the prompts that followed the parent."""
        known, parent = self.prompts_after, parent or ""
        if not known:
            known[parent] = 0
        undone = known.get(parent, 0)
        while undone and next(reversed(known)) != parent:
            known.popitem()
        for earlier, prompt in known.items() if is_prompt or undone else ():
            if prompt in (0, undone):
                known[earlier] = line * is_prompt
        known[entry] = 0
        keep_latest(known, _REMEMBERED)
        return [Rewind(line=undone)] if undone else []
