"""Serves the tools on stdin and stdout, and works off the backlog while no call comes."""

import io
import sys
import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from capsulekit.errors import ActionInDoubt, CapsuleError
from capsulekit.mcp.tools import INSTRUCTIONS, READ_ONLY, Tools
from capsulekit.system import faults
from capsulekit.text.lines import printable
from capsulekit.text.redact import redact
from capsulekit.workspace import Workspace

IDLE_SECONDS = 5
MAX_REQUEST_BYTES = 2**25

Arguments = ParamSpec("Arguments")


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


class Server:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._last_call = workspace, time.monotonic()
        self.mcp = MCPServer("capsule", instructions=INSTRUCTIONS, log_level="ERROR")
        tools = Tools(workspace)
        for name in (name for name in vars(Tools) if not name.startswith("_")):
            tool = getattr(tools, name)
            # Without these hints Codex asks before each call, and declines it where nobody can be asked.
            hints = ToolAnnotations(read_only_hint=name in READ_ONLY, destructive_hint=False, open_world_hint=False)
            add = self.mcp.tool(description=" ".join(tool.__doc__.split()), annotations=hints, structured_output=False)
            add(self._explaining(tool))

    def run(self) -> None:
        threading.Thread(target=self._work_when_idle, daemon=True).start()
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_Requests()))
        self.mcp.run()

    def _explaining(self, tool: Callable[Arguments, str]) -> Callable[Arguments, str]:
        @wraps(tool)
        def called(*arguments: Arguments.args, **named: Arguments.kwargs) -> str:
            self._last_call = time.monotonic()
            try:
                return printable(tool(*arguments, **named))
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
            if time.monotonic() - self._last_call >= IDLE_SECONDS:
                try:
                    pause = 0.05 if self._workspace.tidy_a_little() else IDLE_SECONDS
                except (CapsuleError, OSError) as error:
                    faults.log(self._workspace.paths.state, f"the MCP server's background work failed: {error}")
                    pause = 600


def serve_no_tools() -> None:
    """For an excluded folder, where a server that exits would show as an error."""
    MCPServer("capsule", log_level="ERROR").run()
