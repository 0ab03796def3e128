"""What wake carries across each real compaction, beside the client's own summary. Takes a folder of Claude Code files.

The transcripts are read here without the product's readers, so that a fault in those would show.
"""

import json
import lzma
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import capsulekit

CAPSULE_TEXT = "This sentence stands for a capsule. " * 83 + "The end."  # 3,000 bytes

Record = dict[str, Any]


class Stretch:
    """What happened in some records."""

    def __init__(self, records: list[Record]) -> None:
        self.calls, self.outputs, self.requests = [], {}, []
        for record in records:
            if "message" in record and not any(map(record.get, ("isMeta", "isSidechain", "isCompactSummary"))):
                for part in parts_of(record["message"]["content"]):
                    self._take(part, by_user=record["type"] == "user")

    def _take(self, part: Record, *, by_user: bool) -> None:
        if part["type"] == "tool_use":
            self.calls.append(part)
        elif part["type"] == "tool_result" and not part.get("is_error"):
            self.outputs[part["tool_use_id"]] = joined(part["content"])
        elif part["type"] == "text" and by_user and not re.match(r"<|\[Request interrupted|Caveat:", part["text"]):
            self.requests.append(part["text"])

    def needs(self) -> dict[str, set[str]]:
        """For each measure, the patterns that a good handoff matches."""
        succeeded = [
            (call["name"], call["input"], self.outputs[call["id"]]) for call in self.calls if call["id"] in self.outputs
        ]
        receipts = set()
        for _, given, output in succeeded:
            if "git commit" in given.get("command", ""):
                receipts |= set(re.findall(r"(?m)^\[.+? ([a-f\d]{7})[a-f\d]*\]", output))
            if "gh pr create" in given.get("command", ""):
                receipts |= {rf"(?:#|pull/|pr ){number}\b" for number in re.findall(r"/pull/(\d+)", output)}
        literal = {
            "files changed": {
                Path(given["file_path"]).name
                for tool, given, _ in succeeded
                if tool.endswith(("Edit", "Write")) and "file_path" in given
            },
            "last request": set(re.findall(r"(?i)[a-z]{4,}", "".join(self.requests[-1:])[:300].rpartition(" ")[0])),
        }
        patterns = {
            measure: {rf"(?<![a-z\d]){re.escape(each)}" for each in texts} for measure, texts in literal.items()
        }
        return patterns | {"commits and pull requests": receipts}


def parts_of(content: str | list[Record] | None) -> list[Record]:
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def joined(content: str | list[Record] | None) -> str:
    return "\n".join(part.get("text", "") for part in parts_of(content))


def compactions(path: Path) -> Iterator[tuple[list[Record], str]]:
    """The records before each, and its summary."""
    content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    records = [json.loads(line) for line in content.splitlines() if line.strip()]
    bounds = [number for number, record in enumerate(records) if record.get("subtype") == "compact_boundary"]
    for start, end in zip(bounds, [*bounds[1:], None], strict=False):
        for summary in [record for record in records[start:end] if record.get("isCompactSummary")][:1]:
            yield records[:start], joined(summary["message"]["content"])


def woken_after(records: list[Record]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "capsule.toml").write_text(
            f'[[section]]\ntitle = "Me"\nrole = "identity"\ntext = "{CAPSULE_TEXT}"'
        )
        Path(folder, "session.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        with capsulekit.open(folder) as workspace:
            workspace.handoff(Path(folder, "session.jsonl"))
            return workspace.wake().text.replace(CAPSULE_TEXT, "")


def main() -> None:
    shares: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for path in sorted(Path(sys.argv[1]).rglob("*.jsonl*")):
        for before, summary in compactions(path):
            needs = Stretch(before).needs()
            for writer, text in (("capsulekit", woken_after(before)), ("client", summary)):
                shares["characters", writer].append(len(text))
                for measure in filter(needs.get, needs):
                    found = [bool(re.search(pattern, text, re.IGNORECASE)) for pattern in needs[measure]]
                    shares[measure, writer].append(statistics.fmean(found))
    for (measure, writer), values in sorted(shares.items()):
        print(f"{measure}, {writer}: {statistics.fmean(values):.2f} over {len(values)} compactions")


if __name__ == "__main__":
    main()
