"""What in `capsule.toml` runs code, reads outside the project or sends text away, and whether the user has approved it.

The record is outside the workspace, beyond a `git pull`.
"""

import json
import os
import re
import shlex
from pathlib import Path

from capsulekit.config import user_data
from capsulekit.config.context import Context
from capsulekit.config.parsing import parse
from capsulekit.config.paths import CONFIG_FILE, Paths
from capsulekit.config.schema import PARTS, Config, Section
from capsulekit.sources import SOURCES, traits_of
from capsulekit.system.files import read_handwritten, replace, user_path
from capsulekit.text.shell_steps import INTERPRETERS, steps_of

NOT_APPROVED = "it is new or changed, and is not run until the user approves it with `capsule connect`"
_PATH_KEYS = ("path", "done", "database")
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl")


def needing_approval(paths: Paths, config: Config) -> list[Section]:
    """A file in the boot order counts as a section, and so does a table's command that runs a project's script."""
    files = [Section(title=entry, file=entry) for entry in config.boot.order if entry not in PARTS]
    sections = [section for section in (*config.section, *files) if _needs_approval(paths, section)]
    commands = {"[alert]": config.alert.command, "[llm]": shlex.join(config.llm.command if config.llm else ())}
    return sections + [each for table, command in commands.items() for each in _as_a_section(paths, table, command)]


def has_changed_scripts(context: Context, command: str) -> bool:
    """For the command of a table, whose own text is obeyed as it was approved."""
    return any(is_withheld(context, each) for each in _as_a_section(context.paths, "table", command))


def _as_a_section(paths: Paths, table: str, command: str) -> list[Section]:
    section = Section(title=table, source="command", options={"command": command})
    return [section] if command and _scripts(paths.project, command) else []


def code_of(section: Section) -> str:
    options = section.options
    code = section.file or options.get("command") or options.get("function")
    return str(code or json.dumps(options, sort_keys=True, default=str))


def approve(paths: Paths, config: Config) -> None:
    replace(paths.approved_sources, _fingerprints(paths, needing_approval(paths, config)))
    if not paths.is_personal:
        approve_config(paths)


def approve_config(paths: Paths) -> None:
    replace(paths.approved_config, read_handwritten(paths.config), mode=0o600)
    user_data.link_approved(paths.known_as, paths.main if (paths.main / CONFIG_FILE).exists() else paths.project)


def withdraw(paths: Paths) -> None:
    for record in (user_data.approval_of(paths.known_as), paths.approved_config, paths.approved_sources):
        record.unlink(missing_ok=True)


def take_over_from_0_2(paths: Paths) -> None:
    """That release recorded only the sources that run code, and obeyed all else in an approved file as it stood."""
    config = parse(read_handwritten(paths.config))
    recorded = [section for section in config.section if traits_of(section.source).needs_approval]
    if others := [section for section in needing_approval(paths, config) if section not in recorded]:
        replace(paths.approved_sources, _recorded(paths) + _fingerprints(paths, others))
    approve_config(paths)


def is_approved(paths: Paths, section: Section) -> bool:
    """What is approved in one worktree holds in the others, as long as their scripts are the same."""
    return not _needs_approval(paths, section) or _fingerprint(paths.project, section) in _recorded(paths).split()


def is_withheld(context: Context, section: Section) -> bool:
    return (context.approved_only or context.paths.is_held) and not is_approved(context.paths, section)


def _needs_approval(paths: Paths, section: Section) -> bool:
    """A personal `capsule.toml` is the user's own, and a pull can change only the scripts that it names."""
    traits = traits_of(section.source)
    if traits.needs_approval or paths.is_personal:
        return traits.needs_approval
    may_bring_settings = section.source == "git" and section.options.get("path", ".") != "."  # which git would obey
    return traits.is_service or may_bring_settings or bool(_read_outside(paths.project, section))


def _read_outside(project: Path, section: Section) -> list[str]:
    """Where its paths lead in the end, since a link inside the project can lead out of it."""
    options = section.options if section.source in SOURCES else {}
    written = [str(each).replace("\0", "") for each in (section.file, *map(options.get, _PATH_KEYS)) if each]
    places = [each if "://" in each else os.path.realpath(project / user_path(each)) for each in written]
    return [place for place in places if not Path(place).is_relative_to(project)]


def _recorded(paths: Paths) -> str:
    return read_handwritten(paths.approved_sources) if paths.approved_sources.is_file() else ""


def _fingerprints(paths: Paths, sections: list[Section]) -> str:
    return "".join(f"{_fingerprint(paths.project, each)}\n" for each in sections)


def _fingerprint(project: Path, section: Section) -> str:
    """Covers the workspace's own scripts that it names, though not what those go on to import."""
    from hashlib import sha256  # slow to load, and most wakes need none

    code = code_of(section)
    if not traits_of(section.source).needs_approval:
        return sha256(ascii((section.source, code, _read_outside(project, section))).encode()).hexdigest()
    scripts = b"".join(path.read_bytes() for path in _scripts(project, code))
    return sha256(f"{section.source} {code}".encode(errors="replace") + scripts).hexdigest()


def _scripts(project: Path, code: str) -> list[Path]:
    """The project's files that look like a script, and those that an interpreter is given."""
    words = re.findall(r"[\w./-]{1,200}", code)
    modules = [word.replace(".", "/") + ending for word in words for ending in (".py", "/__init__.py", "/__main__.py")]
    names = [*words, *modules, *(["Makefile"] if "make" in words else [])]
    files = filter(os.path.isfile, (project / name for name in names if not name.startswith("/")))
    found = [
        path for path in files if path.suffix in _SCRIPTS or path.name == "Makefile" or path.stat().st_mode & 0o100
    ]
    folder = project
    for program, *arguments in (step.words for step in steps_of(re.sub(r"\$\{?PWD\}?", ".", code))):
        first = next((word for word in arguments if word[0] != "-"), "")
        is_interpreter = program.rpartition("/")[2].rstrip("0123456789.") in (*INTERPRETERS, "source", "")
        script = Path(os.path.normpath(folder / (first if is_interpreter else program)))
        if program == "cd":
            folder /= first
        elif os.path.isfile(script) and script.is_relative_to(project) and script not in found:  # noqa: PTH113 - any text
            found.append(script)
    return found
