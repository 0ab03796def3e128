"""When Gemini CLI needs the wake text again."""

import json
import os
from contextlib import suppress
from pathlib import Path

from capsulekit.clients import Payload


def has_lost_it(home: Path, payload: Payload) -> bool:
    """No event follows its compression, so look for a new session, or a new summary in the transcript."""
    session = "".join(filter(str.isalnum, str(payload.get("session_id"))))[:64]
    mark, transcript = (
        home / ".capsule" / "cache" / "gemini" / f"s{session}",
        Path(payload.get("transcript_path") or ""),
    )
    is_new, has_summary, read = not mark.exists(), False, 0
    if transcript.is_file():
        with transcript.open("rb") as file:
            read = file.seek(0, os.SEEK_END) if is_new else file.seek(int(mark.read_text() or 0))
            for line in filter(lambda line: line.endswith(b"\n"), file):
                read += len(line)
                has_summary |= b"<state_snapshot>" in line and _is_summary(json.loads(line))
    with suppress(OSError):  # then the text is given again
        mark.parent.mkdir(parents=True, exist_ok=True)
        for old in sorted(mark.parent.iterdir(), key=os.path.getmtime)[:-50] if is_new else ():
            old.unlink()
        mark.write_text(str(read))
    return is_new or has_summary


def _is_summary(record: Payload) -> bool:
    return (
        record.get("type") == "user" and "displayContent" not in record and "functionResponse" not in str(record)[:300]
    )
