"""Reading speed and memory on large transcripts, and the cost of one more turn. Takes a folder of Claude Code files."""

import json
import lzma
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from harness import peak_megabytes

import capsulekit
from capsulekit.ingest.files import Ingest

MEGABYTE = 10**6
STORE_ONLY = (
    "import sys, pathlib, capsulekit; from capsulekit.ingest.files import Ingest; "
    "Ingest(capsulekit.init('.').context).paths([pathlib.Path(sys.argv[1])])"
)


def real_records(folder: Path) -> list[dict[str, Any]]:
    contents = (
        lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        for path in sorted(folder.rglob("*.jsonl*"))
    )
    return [json.loads(line) for content in contents for line in content.splitlines() if line.strip()]


def endless_session(records: list[dict[str, Any]]) -> Iterator[str]:
    """The real records over and over as one session, with new ids and times so that none is a copy."""
    parent = None
    for number in count():
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1.7e9 + number))
        fresh = {"sessionId": "long", "uuid": str(uuid.uuid4()), "parentUuid": parent, "timestamp": stamp}
        parent = fresh["uuid"]
        yield json.dumps(records[number % len(records)] | fresh, ensure_ascii=False) + "\n"


def grow(path: Path, lines: Iterator[str], megabytes: float) -> None:
    with path.open("a", errors="replace") as file:
        while file.tell() < megabytes * MEGABYTE:
            file.write(next(lines))


def write_export(path: Path, records: list[dict[str, Any]], megabytes: int) -> None:
    texts = [json.dumps(record["message"]["content"]) for record in records if "message" in record]
    with path.open("w") as file:
        for number in count():
            turns = [
                {"uuid": f"{number}-{n}", "sender": "human", "text": texts[(40 * number + n) % len(texts)]}
                for n in range(40)
            ]
            file.write(("," if number else "[") + json.dumps({"uuid": f"chat-{number}", "chat_messages": turns}))
            if file.tell() > megabytes * MEGABYTE:
                break
        file.write("]")


def one_more_turn(home: Path, records: list[dict[str, Any]], megabytes: int) -> float:
    path, lines, workspace = home / "long.jsonl", endless_session(records), capsulekit.init(home)
    grow(path, lines, megabytes)
    workspace.handoff(path)
    times = []
    for _ in range(40):
        grow(path, lines, path.stat().st_size / MEGABYTE + 0.02)
        started = time.perf_counter()
        workspace.handoff(path)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def main() -> None:
    records = real_records(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.jsonl")
        grow(path, endless_session(records), 100)
        started = time.perf_counter()
        Ingest(capsulekit.init(Path(folder, "speed")).context).paths([path])
        print(f"reading and storing: {100 / (time.perf_counter() - started):.1f} MB/s")
        grow(path, endless_session(records), 500)
        write_export(Path(folder, "conversations.json"), records, 500)
        for name in ("long.jsonl", "conversations.json"):
            print(f"500 MB {name}: {peak_megabytes((sys.executable, '-c', STORE_ONLY, name), Path(folder)):.0f} MB")
    for megabytes in (1, 100):
        with tempfile.TemporaryDirectory() as folder:
            print(f"one more turn on {megabytes} MB: {one_more_turn(Path(folder), records, megabytes):.0f} ms")


if __name__ == "__main__":
    main()
