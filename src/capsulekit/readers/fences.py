"""Markdown's code fences, a line at a time."""

import re


def fence_after(open_fence: str, line: str) -> str:
    """The fence that is open after this line, if any."""
    found = re.fullmatch(r"(`{3,}+|~{3,}+)([^`]*)", line)
    if not found:
        return open_fence
    if not open_fence:
        return found[1]
    return "" if found[1].startswith(open_fence) and not found[2] else open_fence
