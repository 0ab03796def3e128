"""The base of clients whose hooks get Claude Code's payloads, as most do."""

from collections.abc import Mapping
from pathlib import Path

from capsulekit.clients.client import Client
from capsulekit.clients.events import Event, Moment, Payload, ToolCall
from capsulekit.config.paths import Paths
from capsulekit.ledger.calls import id_from_input
from capsulekit.sessions.instances import Start, Unwritten

TOOL_MOMENTS = (Moment.BEFORE_CALL, Moment.AFTER_CALL)
_STARTS = {"resume": Start.RESUMED, "clear": Start.CLEARED, "compact": Start.COMPACTED}
_UNWRITTEN = ("last_assistant_message", "custom_instructions")
_ALSO_UNDERSTOOD = {"SessionEnd": Moment.END_OF_TURN, "StopFailure": Moment.END_OF_TURN}  # if a user adds them


class UsualClient(Client):
    moments: Mapping[str, Moment] = {  # the events that we register
        "SessionStart": Moment.START,
        "UserPromptSubmit": Moment.PROMPT,
        "PreToolUse": Moment.BEFORE_CALL,
        "PostToolUse": Moment.AFTER_CALL,
        "PreCompact": Moment.COMPACTION,
        "Stop": Moment.END_OF_TURN,
    }

    def mcp_tool(self, server: str, tool: str) -> str:
        return f"mcp__{server}__{tool}"

    def event(self, payload: Payload) -> Event | None:
        name = payload["hook_event_name"]
        moment = self.moments.get(name) or _ALSO_UNDERSTOOD.get(name)
        if moment is None:
            return None
        return Event(
            name=name,
            moment=moment,
            payload=payload,
            folder=_path(payload.get("cwd")),
            session=str(payload["session_id"]) if payload.get("session_id") else None,
            transcript=_path(payload.get("transcript_path")),
            call=self._call(payload) if moment in TOOL_MOMENTS else None,
            unwritten=Unwritten(*(str(payload.get(key) or "") for key in _UNWRITTEN)),
            prompt=str(payload.get("prompt") or "") if moment is Moment.PROMPT else "",
        )

    def start_in(self, event: Event, paths: Paths) -> Start | None:
        return _STARTS.get(str(event.payload.get("source")), Start.NEW) if event.moment is Moment.START else None

    def _call(self, payload: Payload) -> ToolCall:
        tool, arguments, command = payload["tool_name"], payload.get("tool_input"), None
        if tool == self.shell_tool:
            given = arguments.get("command") if isinstance(arguments, dict) else None
            command = " ".join(given) if isinstance(given, list) else str(given)
        return ToolCall(str(payload.get("tool_use_id") or id_from_input(tool, arguments)), tool, arguments, command)


def _path(written: object) -> Path | None:
    return Path(written) if isinstance(written, str) and written else None
