"""Runs inside the user's script, as its `sitecustomize`, and logs what that reads. It may import nothing of ours."""

import json
import os
import sys
from typing import Any

LOG_VARIABLE = "CAPSULE_OBSERVER_LOG"


def observe(log_path: str) -> None:
    log, logged = os.open(log_path, os.O_WRONLY | os.O_APPEND), set()

    def note(*entry: str) -> None:
        if entry not in logged:
            logged.add(entry)
            os.write(log, (json.dumps(entry) + "\n").encode())

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            note("wrote" if arguments[2] & os.O_WRONLY else "file", _absolute(arguments[0]))
        elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int) and not _is_import():
            note("folder", _absolute(arguments[0] or "."))
        elif event in ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"):
            command = arguments[0 if event == "os.system" else 1]
            note("command", " ".join(map(os.fsdecode, command if isinstance(command, list | tuple) else [command])))
        elif event == "socket.connect":
            note("port", ":".join(map(str, arguments[1][:2])) if isinstance(arguments[1], tuple) else str(arguments[1]))

    note("started", "")
    _observe_sqlite(note)
    sys.addaudithook(hook)


def _observe_sqlite(note: Any) -> None:
    import sqlite3

    real_connect = sqlite3.connect

    def connect(*arguments: Any, **options: Any) -> Any:
        connection = real_connect(*arguments, **options)
        files = {"main": connection.execute("PRAGMA database_list").fetchone()[2], "attached": ""}

        def authorize(action: int, first: str, second: str, database: str, _: object) -> int:
            if action == sqlite3.SQLITE_ATTACH:
                files["attached"] = _absolute(first or "")
            elif action == sqlite3.SQLITE_READ:
                note("table", files.get(database or "main", files["attached"]), f"{first}.{second}")
            return sqlite3.SQLITE_OK

        connection.set_authorizer(authorize)
        return connection

    for module in (sqlite3, sqlite3.dbapi2):
        setattr(module, "connect", connect)  # noqa: B010


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100


def _is_import() -> bool:
    return "importlib" in sys._getframe(2).f_code.co_filename


if __name__ == "sitecustomize":
    # Children are left unobserved, and the interpreter's own sitecustomize, which we shadow, still runs.
    here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != here]
    os.environ["PYTHONPATH"] = os.pathsep.join(
        entry for entry in os.environ["PYTHONPATH"].split(os.pathsep) if entry != here
    )
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours
    observe(os.environ.pop(LOG_VARIABLE))
