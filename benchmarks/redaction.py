"""Secrets caught and ordinary text masked, beside detect-secrets if that is installed.

Takes files or folders of real text that holds no secrets. The pastes in pastes.json are made up and model-written. Each
secret there is reversed, so that no scanner takes the file for a leak.
"""

import json
import lzma
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

from harness import against_baseline, elapsed

from capsulekit.text.redact import MASK, redact

PASTES = Path(__file__).with_name("pastes.json")
MARK = "§§"


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings_in(inner)


def real_lines(places: list[str]) -> list[str]:
    """Each distinct line of every string in their JSON files."""
    lines: set[str] = set()
    for path in (path for place in map(Path, places) for path in sorted(place.rglob("*.json*")) or [place]):
        text = (lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()).decode()
        for document in filter(None, text.split("\n")) if ".jsonl" in path.name else [text]:
            lines.update(line.strip() for string in strings_in(json.loads(document)) for line in string.splitlines())
    return sorted(lines)


def by_detect_secrets() -> Callable[[str], str]:
    """All its plugins but the two that go by entropy alone, which mask every hash and id."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    kinds = get_mapping_from_secret_type_to_class().values()
    plugins = [kind() for kind in kinds if "Entropy" not in kind.__name__ and "IPPublic" not in kind.__name__]

    def mask(text: str) -> str:
        for line in text.splitlines():
            for found in (each for plugin in plugins for each in plugin.analyze_line(filename="paste.ini", line=line)):
                text = text.replace(found.secret_value, MASK)
        return text

    return mask


def is_caught(mask: Callable[[str], str], frame: str, secret: str) -> bool:
    """No six characters of it are left, apart from a prefix that names its kind."""
    left, body = mask(frame.replace(MARK, secret)), secret[len(secret) // 3 :]
    pieces = {body[start : start + 6] for start in range(max(len(body) - 5, 1))}
    return not any(left.count(piece) > frame.count(piece) for piece in pieces)


def main() -> None:
    lines, maskers = real_lines(sys.argv[1:]), {"capsulekit": redact}
    if find_spec("detect_secrets"):
        maskers["detect-secrets"] = by_detect_secrets()
        loading = (sys.executable, "-c", "import detect_secrets.plugins.keyword")
        print("importing detect-secrets:", against_baseline(lambda: elapsed(loading, Path.cwd()), runs=10))
    for name, mask in maskers.items():
        for part, pastes in json.loads(PASTES.read_text()).items():
            caught = sum(is_caught(mask, frame, secret[::-1]) for frame, secret in pastes["secrets"])
            alarms = sum(mask(text) != text for text in pastes["ordinary"])
            totals = len(pastes["secrets"]), len(pastes["ordinary"])
            print(f"{name}, {part}: caught {caught} of {totals[0]}; masked {alarms} of {totals[1]} ordinary texts")
        started = time.process_time()
        masked = sum(mask(line).count(MASK) > line.count(MASK) for line in lines)
        print(f"{name}: masked {masked} of {len(lines):,} real lines, in {time.process_time() - started:.0f} s")


if __name__ == "__main__":
    main()
