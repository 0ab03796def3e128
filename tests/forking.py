"""Runs the command in a process of its own, forked from one that has the modules loaded: ten times quicker."""

import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

_COMMANDS = ("connect", "ingest", "ledger", "main", "memory", "projects", "run", "shadow", "transfer", "wake")
_MACHINERY = ("hooks.entry", "wake.turns", "runner.upkeep", "runner.doctor", "transfer.importing", "shadow.trace")
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "forking",
        "psycopg",
        *(f"capsulekit.cli.{name}" for name in _COMMANDS),
        *(f"capsulekit.{name}" for name in _MACHINERY),
    ]
)


def run_forked(arguments, cwd, input):  # noqa: A002 - as in subprocess.run
    with TemporaryDirectory() as name:
        files = [Path(name, stream) for stream in ("in", "out", "errors")]
        files[0].write_bytes(input.encode(errors="surrogateescape"))
        process = _SERVER.Process(target=_command, args=(arguments, cwd, dict(os.environ), files))
        process.start()
        process.join(120)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(file.read_text() for file in files[1:]))


def _command(arguments, cwd, environment, files):
    from capsulekit.__main__ import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for number, file in enumerate(files):
        os.dup2(os.open(file, os.O_RDWR | os.O_CREAT), number)
    sys.stdin, sys.argv = os.fdopen(0, closefd=False), ["capsule", *arguments]
    main()
