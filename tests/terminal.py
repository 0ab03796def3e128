"""Claude Code's side of the hooks, played in this process."""

import io
import json
import sys

from helpers import Session

from capsulekit.hooks import entry


class Terminal:
    """One client process, and the session that it has open."""

    def __init__(self, folder, transcripts, pid, monkeypatch, output):
        self.folder, self.transcripts, self.pid = folder, transcripts, pid
        self.monkeypatch, self.output = monkeypatch, output
        self.session = None

    def fire(self, event, **fields):
        payload = {"hook_event_name": event, "session_id": self.session.id, "cwd": str(self.folder), **fields}
        payload["transcript_path"] = str(self.session.path)
        with self.monkeypatch.context() as patch:
            patch.setenv("CLAUDE_PID", str(self.pid))
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(payload).encode())))
            self.output.readouterr()
            entry.run("claude-code")
        return self.output.readouterr().out.decode()

    def start(self, source="startup"):
        """Returns the wake text."""
        if source == "clear":
            self.fire("SessionEnd", reason="clear")
        if source in ("startup", "clear"):
            self.session = Session(self.transcripts)
        text = json.loads(self.fire("SessionStart", source=source))["hookSpecificOutput"]["additionalContext"]
        assert "FAILED" not in text.partition("\n")[0], text
        return text

    def turn(self, request, reply, *, edits=(), **marks):
        """Starts a session if none is open. Returns the reply of the end-of-turn hook."""
        if self.session is None:
            self.start()
        self.session.user(request, **marks)
        for path in edits:
            self.session.tool("Edit", "ok", file_path=f"{self.folder}/{path}")
        self.session.agent(reply)
        return json.loads(self.fire("Stop"))
