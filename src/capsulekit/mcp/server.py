"""Serves the tools on stdin and stdout, and works off the backlog while no call comes."""

import io
import sys
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from capsulekit.clients.client import Client, Payload
from capsulekit.errors import ActionInDoubt, CapsuleError
from capsulekit.mcp.tools import INSTRUCTIONS, READ_ONLY, Tools
from capsulekit.runner.upkeep import work_a_little
from capsulekit.system import faults
from capsulekit.text.lines import printable
from capsulekit.text.redact import redact
from capsulekit.workspace import Workspace

IDLE_SECONDS = 5
MAX_REQUEST_BYTES = 2**25

_SESSION: ContextVar[Payload] = ContextVar("session")  # of the call that is being answered


class _Requests(io.RawIOBase):
    """The SDK would hold a line of any length. One that is over the limit loses its end, and is refused as no JSON."""

    def __init__(self) -> None:
        self._input, self._length = sys.stdin.buffer, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._input.readline(len(buffer))
        if self._length > MAX_REQUEST_BYTES:
            print("capsule: a request is over the limit of 32 MiB, and was refused.", file=sys.stderr)
            while piece and not piece.endswith(b"\n"):
                piece = self._input.readline(2**20)
            piece = b"\n"
        self._length = 0 if piece.endswith(b"\n") else self._length + len(piece)
        buffer[: len(piece)] = piece
        return len(piece)


class Server(MCPServer):
    """With a `client`, one server serves all of its agents and chats, and its plugin adds the session to each call."""

    def __init__(self, open_in: Callable[[Path], Workspace], client: Client | None = None) -> None:
        super().__init__("capsule", instructions=INSTRUCTIONS, log_level="ERROR")
        self._open_in, self._client, self._last_call = cache(open_in), client, time.monotonic()
        self._served = {} if client else {(Path.cwd(), ""): Tools(self._open_in(Path.cwd()))}
        for name in (name for name in vars(Tools) if not name.startswith("_")):
            tool = getattr(Tools, name).__get__(self)  # only its signature is used
            # Without these hints Codex asks before each call, and declines it where nobody can be asked.
            hints = ToolAnnotations(read_only_hint=name in READ_ONLY, destructive_hint=False, open_world_hint=False)
            add = self.tool(description=" ".join(tool.__doc__.split()), annotations=hints, structured_output=False)
            add(self._explaining(tool))

    def serve(self) -> None:
        threading.Thread(target=self._work_when_idle, daemon=True).start()
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_Requests()))
        self.run()

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        _SESSION.set(arguments.pop("_session", None) or {})
        return await super().call_tool(name, arguments, context)

    def _tools(self) -> Tools:
        if self._client is None:
            return next(iter(self._served.values()))
        event = self._client.event({**_SESSION.get(), "hook_event_name": "Stop"})
        assert event
        event = self._client.addressed(event)
        folder = event.folder or Path.cwd()
        if (folder, event.audience) not in self._served:
            self._served[folder, event.audience] = Tools(self._open_in(folder), event.audience)
        return self._served[folder, event.audience]

    def _explaining(self, tool: Callable[..., str]) -> Callable[..., str]:
        @wraps(tool)
        def called(**arguments: object) -> str:
            self._last_call = time.monotonic()
            try:
                return printable(getattr(self._tools(), tool.__name__)(**arguments))
            except ActionInDoubt as error:
                raise ToolError(
                    f"{error.key} is in doubt: nobody knows whether it happened. Do not repeat it. Check; if it "
                    "did, record it with done and its attempt from list, and if not, ask the user to release it."
                ) from None
            except (CapsuleError, OSError) as error:  # the SDK hides the message of any other exception
                raise ToolError(printable(redact(str(error)))) from None

        return called

    def _work_when_idle(self) -> None:
        pause: float = IDLE_SECONDS
        while True:
            time.sleep(pause)
            pause = IDLE_SECONDS
            for workspace in [tools.workspace for tools in list(self._served.values())]:
                try:
                    if time.monotonic() - self._last_call >= IDLE_SECONDS and work_a_little(workspace.context):
                        pause = min(pause, 0.05)
                except (CapsuleError, OSError) as error:
                    faults.log(workspace.paths.state, f"the MCP server's background work failed: {error}")
                    pause = 600
                    break


def serve_no_tools() -> None:
    """For an excluded folder, where a server that exits would show as an error."""
    MCPServer("capsule", log_level="ERROR").run()
