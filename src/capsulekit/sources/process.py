"""Whether a process is running."""

import os
import time

import psutil

from capsulekit.errors import BadInput, SourceError
from capsulekit.sources import Reading, Request, Scope, Service
from capsulekit.system.clock import span
from capsulekit.system.files import read_handwritten


class ProcessSource(Service):
    match: str = ""
    pidfile: str = ""

    def __post_init__(self) -> None:
        if bool(self.match) == bool(self.pidfile):
            raise BadInput("give either 'match' (a part of the command line) or 'pidfile'.")

    @property
    def scope(self) -> Scope:
        return Scope([self.pidfile or f"process:{self.match}"], "the processes of this machine, now", limit=3)

    def __call__(self, request: Request) -> Reading:
        wanted = self._pid(request) if self.pidfile else None
        found = [
            f"up: pid {process.pid}, for {span(time.time() - (process.info['create_time'] or time.time()))}"
            for process in psutil.process_iter(["cmdline", "create_time", "status"])
            if process.info["status"] != psutil.STATUS_ZOMBIE and process.pid != os.getpid()
            if (self.match in " ".join(process.info["cmdline"] or ()) if self.match else process.pid == wanted)
        ]
        return Reading(found or [f"DOWN: no process for {self.match or self.pidfile}"], up=bool(found))

    def _pid(self, request: Request) -> int | None:
        path = request.path(self.pidfile)
        if not path.exists():
            return None
        words = read_handwritten(path).split()
        if not words or not words[0].isdecimal():
            raise SourceError(f"{self.pidfile} does not start with a process id")
        return int(words[0])
