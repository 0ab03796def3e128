"""Which sources may run code from a hook or the MCP server.

The record is outside the workspace, beyond a `git pull`.
"""

import json
import re
from hashlib import sha256
from pathlib import Path

from capsulekit.config.paths import Paths
from capsulekit.config.schema import Config, Section
from capsulekit.config.user_data import approve_config, approved_sources_file
from capsulekit.sources import traits_of
from capsulekit.system.files import replace

_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl")


def needing_approval(config: Config) -> list[Section]:
    return [section for section in config.section if traits_of(section.source).needs_approval]


def code_of(section: Section) -> str:
    options = section.options
    return str(options.get("command") or options.get("function") or json.dumps(options, sort_keys=True, default=str))


def approve(paths: Paths, sections: list[Section]) -> None:
    replace(approved_sources_file(paths.home), "".join(f"{_fingerprint(paths.project, each)}\n" for each in sections))
    if not paths.is_personal:
        approve_config(paths.main)


def is_approved(paths: Paths, section: Section) -> bool:
    """What is approved in the main worktree holds in the others, as long as their scripts are the same."""
    fingerprint = _fingerprint(paths.project, section).encode()
    records = map(approved_sources_file, {paths.home, paths.config.parent, paths.main})
    return any(record.is_file() and fingerprint in record.read_bytes().split() for record in records)


def _fingerprint(project: Path, section: Section) -> str:
    """Covers the workspace's own scripts that it names, though not what those go on to import."""
    code = code_of(section)
    words = re.findall(r"[\w./-]{1,200}", code)
    modules = [word.replace(".", "/") + ending for word in words for ending in (".py", "/__init__.py", "/__main__.py")]
    names = [*words, *modules, *(["Makefile"] if "make" in words else [])]
    digest = sha256(f"{section.source} {code}".encode(errors="replace"))
    for path in (project / name for name in names if not name.startswith("/")):
        if path.is_file() and (path.suffix in _SCRIPTS or path.name == "Makefile" or path.stat().st_mode & 0o100):
            digest.update(path.read_bytes())
    return digest.hexdigest()
