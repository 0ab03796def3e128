"""Which sources may run code from a hook or the MCP server.

The record is outside the workspace, beyond a `git pull`.
"""

import json
import os
import re
from hashlib import sha256
from pathlib import Path

from capsulekit.config.schema import Config, Section
from capsulekit.system.files import replace

_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl")


def running_code(config: Config) -> list[Section]:
    return [section for section in config.section if section.needs_approval]


def code_of(section: Section) -> str:
    options = section.options
    return str(options.get("command") or options.get("function") or json.dumps(options, sort_keys=True, default=str))


def approve(home: Path, sections: list[Section]) -> None:
    replace(_record(home), "".join(f"{_fingerprint(home, section)}\n" for section in sections))


def is_approved(home: Path, section: Section) -> bool:
    record = _record(home)
    return record.is_file() and _fingerprint(home, section).encode() in record.read_bytes().split()


def _record(home: Path) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "capsulekit" / "approved" / sha256(os.fsencode(home)).hexdigest()[:32]


def _fingerprint(home: Path, section: Section) -> str:
    """Covers the workspace's own scripts that it names, though not what those go on to import."""
    code = code_of(section)
    words = re.findall(r"[\w./-]{1,200}", code)
    modules = [word.replace(".", "/") + ending for word in words for ending in (".py", "/__init__.py", "/__main__.py")]
    names = [*words, *modules, *(["Makefile"] if "make" in words else [])]
    digest = sha256(f"{section.source} {code}".encode(errors="replace"))
    for path in (home / name for name in names if not name.startswith("/")):
        if path.is_file() and (path.suffix in _SCRIPTS or path.name == "Makefile" or path.stat().st_mode & 0o100):
            digest.update(path.read_bytes())
    return digest.hexdigest()
