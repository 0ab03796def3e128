"""The cost of each hook, and its wait for the store during a bulk ingest. Takes a folder of Claude Code transcripts."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from harness import CAPSULE, against_baseline, elapsed
from ingest import MEGABYTE, endless_session, grow, real_records
from wake import build

import capsulekit
from capsulekit.clients import launcher
from capsulekit.config import user_data
from capsulekit.config.defaults import personal_config
from capsulekit.config.paths import Paths
from capsulekit.sources.approvals import approve_config

EARLIER_SESSIONS = 2500
GUARD = '[[guard]]\ntool = "shell"\nmatch = \'refund (?P<order>\\d+)\'\nkey = "refund:{order}"\n'


def store_earlier_sessions(workspace: capsulekit.Workspace, folder: Path) -> None:
    for number in range(EARLIER_SESSIONS):
        common = {"sessionId": f"s{number}", "gitBranch": f"branch-{number % 40}", "cwd": str(workspace.home)}
        said = {"user": f"Look into ticket{number} and part{number}.", "assistant": "It was a typing error. " * 5}
        records = [common | {"type": role, "message": {"role": role, "content": text}} for role, text in said.items()]
        path = folder / f"s{number}.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        workspace.handoff(path)


def in_new_projects() -> None:
    """Through the launcher. The user-wide hook makes a workspace each time; the project's has one with no store yet."""
    with tempfile.TemporaryDirectory() as user, mock.patch.dict(os.environ, HOME=user, HF_HUB_OFFLINE="1"):
        os.environ.update(XDG_DATA_HOME=f"{user}/data", XDG_STATE_HOME=f"{user}/state")

        def start(scope: str) -> float:
            project = Path(tempfile.mkdtemp(dir=user)).resolve()
            subprocess.run(["git", "init", "--quiet", project], check=True)
            if scope == "project":
                (project / "capsule.toml").write_text(personal_config(in_git=True))
                approve_config(Paths.in_folder(project))
            payload = json.dumps({"hook_event_name": "SessionStart", "session_id": project.name, "cwd": str(project)})
            return elapsed((launcher.path(), "hook", "claude-code", "--scope", scope), project, payload.encode())

        launcher.install()
        print("first start, the project's hook:", against_baseline(lambda: start("project")))
        user_data.set_connected("claude-code", connected=True)
        print("first start, the user-wide hook:", against_baseline(lambda: start("user")))


def main() -> None:
    in_new_projects()
    records = real_records(Path(sys.argv[1]))
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as elsewhere,
        socket.create_server(("127.0.0.1", 0), backlog=1024) as service,
    ):
        home, transcript, lines = Path(folder), Path(elsewhere, "long.jsonl"), endless_session(records)
        workspace = build(home, service.getsockname()[1])
        (home / "capsule.toml").write_text((home / "capsule.toml").read_text() + GUARD)
        store_earlier_sessions(workspace, Path(elsewhere))
        grow(transcript, lines, 50)
        workspace.handoff(transcript)
        workspace.close()

        def hook(event: str, **fields: object) -> float:
            payload = {"hook_event_name": event, "session_id": "long", "transcript_path": str(transcript), **fields}
            return elapsed((CAPSULE, "hook", "claude-code"), home, json.dumps(payload).encode())

        def tool(event: str, command: str) -> float:
            return hook(
                event, tool_name="Bash", tool_input={"command": command}, tool_use_id=command, tool_response="ok"
            )

        def end_of_turn() -> float:
            grow(transcript, lines, transcript.stat().st_size / MEGABYTE + 0.02)
            return hook("Stop")

        before, after = iter(range(999)), iter(range(999))
        print("tool, no guard matches:", against_baseline(lambda: tool("PreToolUse", "ls")))
        print("tool, claiming:", against_baseline(lambda: tool("PreToolUse", f"refund {next(before)}")))
        print("tool, settling:", against_baseline(lambda: tool("PostToolUse", f"refund {next(after)}")))
        print("end of turn on 50 MB:", against_baseline(end_of_turn))
        print("start:", against_baseline(lambda: hook("SessionStart")))

        grow(transcript, lines, 150)
        waits, db = [], workspace.context.db
        with subprocess.Popen(
            [CAPSULE, "ingest", "--no-embed", transcript], cwd=home, stdout=subprocess.DEVNULL
        ) as bulk:
            while bulk.poll() is None:
                started = time.perf_counter()
                with db.writing():
                    waits.append((time.perf_counter() - started) * 1000)
                time.sleep(0.03)
        print(f"wait during ingest: p99 {statistics.quantiles(waits, n=100)[-1]:.0f} ms, longest {max(waits):.0f} ms")


if __name__ == "__main__":
    main()
