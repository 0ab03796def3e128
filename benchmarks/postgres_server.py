"""A throw-away PostgreSQL server on loopback, for the benchmarks and the tests."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

# It refuses to run as root.
ACCOUNT = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
AS_ACCOUNT = {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []} if os.getuid() == 0 else {}


def find_postgres() -> Path | None:
    """The programs' folder of an installation that has pgvector: the one from `.ci/run`, or the one on PATH."""
    initdb = shutil.which("initdb", path=f"/opt/capsulekit-postgres/bin{os.pathsep}{os.environ['PATH']}")
    programs = Path(initdb).resolve().parent if initdb else None
    if programs is None or not (programs / "pg_config").exists():
        return None
    shared = subprocess.check_output([programs / "pg_config", "--sharedir"], text=True).strip()
    return programs if Path(shared, "extension", "vector.control").exists() else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def server_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
        yield Path(folder)


class PostgresServer:
    def __init__(self, programs: Path | None = None) -> None:
        self._programs, self._port, self._stack = programs or find_postgres(), free_port(), ExitStack()
        if self._programs is None:
            raise SystemExit("This needs PostgreSQL with pgvector on PATH; see docs/store.md.")
        self.url = f"postgresql://capsule@127.0.0.1:{self._port}/postgres"

    def __enter__(self) -> Self:
        self._folder = self._stack.enter_context(server_folder())
        self._run("initdb", "--username=capsule", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self.stop()

    def start(self) -> None:
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder}"
        self._run("pg_ctl", "-o", options, "-l", str(self._folder / "log"), "--wait", "start")

    def stop(self) -> None:
        """As a crash would."""
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "--mode=immediate", "stop")

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **AS_ACCOUNT)
