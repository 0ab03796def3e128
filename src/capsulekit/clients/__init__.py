"""Claude Code, Codex and Gemini CLI: what differs between them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

Payload = dict[str, Any]


class Client(NamedTuple):
    name: str
    hooks_file: str
    mcp_file: str
    shell_tool: str
    mcp_tool: str  # how it spells a server's tool
    events: Mapping[str, str]  # those we register, each with its job: start, prompt, before, after, compact or stop
    ticks_a_second: int  # the unit of its time-outs
    most_bytes: int | None  # of injected text
    to_approve: str

    def spelled(self, tool: str) -> str:
        """A guard's tool as this client names it."""
        if tool.lower() == "shell" or tool in ("Bash", "run_shell_command"):
            return self.shell_tool
        named = re.fullmatch("mcp__(.+?)__(.+)", tool)
        return self.mcp_tool.format(*named.groups()) if named else tool

    def denial(self, reason: str) -> Payload:
        if self.name == "gemini":
            return {"decision": "deny", "reason": reason}
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": decision}


def same_tool(one: str, other: str) -> bool:
    """Clients replace the characters in a name that their model's API refuses."""
    return re.sub(r"\W", "_", one).lower() == re.sub(r"\W", "_", other).lower()


_SHARED_EVENTS = {
    "SessionStart": "start",
    "PreToolUse": "before",
    "PostToolUse": "after",
    "PreCompact": "compact",
    "Stop": "stop",
}
CLIENTS = {
    client.name: client
    for client in (
        Client(
            name="claude-code",
            hooks_file=".claude/settings.json",
            mcp_file=".mcp.json",
            shell_tool="Bash",
            mcp_tool="mcp__{}__{}",
            events={**_SHARED_EVENTS, "PostToolUseFailure": "after"},
            ticks_a_second=1,
            most_bytes=9900,
            to_approve="In Claude Code, trust this folder and allow the MCP server 'capsule' when asked.",
        ),
        Client(
            name="codex",
            hooks_file=".codex/hooks.json",
            mcp_file=".codex/config.toml",
            shell_tool="Bash",
            mcp_tool="mcp__{}__{}",
            events=_SHARED_EVENTS,
            ticks_a_second=1,
            most_bytes=9900,
            to_approve=(
                "Start `codex` here once, trust the project and approve each hook: `codex exec` skips unapproved "
                "ones silently."
            ),
        ),
        Client(
            name="gemini",
            hooks_file=".gemini/settings.json",
            mcp_file=".gemini/settings.json",
            shell_tool="run_shell_command",
            mcp_tool="mcp_{}_{}",
            # Text from its start hook is lost after /clear, and costs a headless user their prompt on resume.
            events={
                "BeforeAgent": "prompt",
                "BeforeTool": "before",
                "AfterTool": "after",
                "PreCompress": "compact",
                "AfterAgent": "stop",
            },
            ticks_a_second=1000,
            most_bytes=None,
            to_approve="In Gemini CLI, trust this folder.",
        ),
    )
}
