"""Drives the real clients against a scripted model, in a network namespace that has only loopback."""

import ctypes
import fcntl
import itertools
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple

import pytest
import tomlkit
from helpers import ROOT, require

INSTALLED = ROOT / ".tools/clients/node_modules"
SUMMARY = "Work went on."
WINDOW = 100_000
HELPERS_TASK = "Tidy the tariff table in rates.py"
_NEW_NETWORK, _SET_FLAGS = 0x40000000, 0x8914


class Step(NamedTuple):
    """One reply of the model. `tool` is "shell", "server.tool", or a name of the client's own."""

    text: str = ""
    tool: str = ""
    arguments: dict | None = None
    fills_context: bool = False

    def named(self, shell, of_a_server):
        if "." in self.tool:
            return of_a_server.format(*self.tool.split("."))
        return shell if self.tool == "shell" else self.tool


@contextmanager
def only_loopback():
    """Moves this thread, and so its sockets and children, to a new network."""
    if sys.platform != "linux" or os.geteuid():
        pytest.skip("isolating the clients from the network needs root on Linux")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as usual:
        require(libc.unshare(_NEW_NETWORK) == 0, "support for network namespaces")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH14x", b"lo", 1))
            yield
        finally:
            libc.setns(usual.fileno(), _NEW_NETWORK)


class Client:
    """A client with a home of its own, and the model that it talks to."""

    name = program = ""
    installed, node = INSTALLED, shutil.which("node")
    aside = Step("{}")  # the reply to a request that offers no tools
    reads_with = "shell", "command"
    numbers = itertools.count(1)

    def __init__(self, project):
        self.home, self.project = Path.home(), project  # each test has a home of its own
        self.steps, self.seen, self.compactions = [], [], 0
        self.prompt, self.helpers_steps, self.seen_by_helper = "", [], []
        self.path = require(next(self.installed.glob(self.program), None), self.name)

    def reading(self, path):
        tool, field = self.reads_with
        return Step(tool=tool, arguments={field: f"cat {path.name}" if tool == "shell" else str(path)})

    def handler(self):
        client = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                reply = client.answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                is_stream = isinstance(reply, list)
                named = ((f"event: {each['type']}\n" if "type" in each else "", each) for each in reply)
                body = (
                    "".join(f"{name}data: {json.dumps(each)}\n\n" for name, each in named)
                    if is_stream
                    else json.dumps(reply)
                )
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        return Handler

    def answer(self, path, request):
        if "count" in path.lower():
            return {"input_tokens": 1, "totalTokens": 1}
        purpose = self.purpose(path, request)
        if purpose == "turn" and self.prompt not in json.dumps(request) and HELPERS_TASK in json.dumps(request):
            self.seen_by_helper.append(json.dumps(request, ensure_ascii=False))
            step = self.helpers_steps.pop(0) if self.helpers_steps else Step("Helped.")
        elif purpose == "turn":
            self.seen.append(json.dumps(request, ensure_ascii=False))
            step = self.steps.pop(0) if self.steps else Step("Finished.")
        elif purpose == "summary":
            self.compactions += 1
            self.summary_request, step = json.dumps(request), Step(self.summary)
        else:
            step = self.aside
        return self.reply(path, request, step, f"id{next(self.numbers)}")

    def ask(self, prompt, *steps, resume=False):
        """Runs one turn. Returns each request that reached the model, as text."""
        self.prompt, self.steps, self.seen = prompt, list(steps), []
        command = [self.path, *self.arguments(prompt, resume)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=240, **self.place())
        assert done.returncode == 0, done.stdout + done.stderr
        assert not self.steps, done.stdout + done.stderr
        return self.seen

    def place(self):
        environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "PATH": f"{Path(self.node).parent}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"],
            "HF_HOME": os.environ["HF_HOME"],
        }
        return {"cwd": self.project, "env": environment | {"PWD": str(self.project)} | self.environment}

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)


def _last_user_turn(turns):
    return json.dumps([turn for turn in turns if turn.get("role") == "user"][-1:])


class ClaudeCode(Client):
    name, program, summary = "claude-code", "@anthropic-ai/claude-code-linux-*/claude", f"<summary>{SUMMARY}</summary>"
    reads_with = "Read", "file_path"
    delegating = Step(tool="Agent", arguments={"description": "Tidy", "prompt": HELPERS_TASK})

    def configure(self, url, servers):
        quiet = (
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
        )
        self.environment = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", **dict.fromkeys(quiet, "1")}
        self.write(".claude.json", json.dumps({"mcpServers": servers}))
        self.write(
            ".claude/settings.json",
            json.dumps(
                {"permissions": {"defaultMode": "default", "allow": ["Bash", "Edit", "mcp__mail", "mcp__capsule"]}}
            ),
        )

    def arguments(self, prompt, resume):
        return ["-p", prompt, *["-c"] * resume]

    @contextmanager
    def kept_open(self):
        """One process for several prompts, as in a terminal. Yields a function like `ask`."""
        command = [self.path, "-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]

        def ask(prompt, *steps):
            self.steps, self.seen = list(steps), []
            message = {"type": "user", "message": {"role": "user", "content": prompt}}
            print(json.dumps(message), file=process.stdin, flush=True)
            assert any(json.loads(line)["type"] == "result" for line in process.stdout)
            return self.seen

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes, **self.place()) as process:
            yield ask

    def purpose(self, _, request):
        return (
            "summary"
            if "<summary>" in _last_user_turn(request["messages"])
            else "turn"
            if request.get("tools")
            else "other"
        )

    def reply(self, _, request, step, identity):
        tool = step.named("Bash", "mcp__{}__{}")
        usage = {"input_tokens": 990_000 if step.fills_context else 1000, "output_tokens": 10}
        message = {
            "id": identity,
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [],
            "usage": usage,
        }
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}
        if step.tool:
            block = {"type": "tool_use", "id": f"toolu_{identity}", "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        if not request.get("stream"):
            return message | {"content": [block | {"text": step.text}], "stop_reason": "end_turn"}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use" if step.tool else "end_turn"},
                "usage": usage,
            },
            {"type": "message_stop"},
        ]


class Codex(Client):
    name, program, summary = "codex", ".bin/codex", SUMMARY
    delegating = Step(tool="spawn_agent", arguments={"task_name": "t", "message": HELPERS_TASK, "fork_turns": "none"})
    sandbox = {"sandbox_mode": "danger-full-access"}  # noqa: RUF012

    def configure(self, url, servers):
        self.environment = {"DUMMY_KEY": "dummy"}
        settings = {
            "model_provider": "script",
            "approval_policy": "never",
            **self.sandbox,
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "features": {"plugins": False, "apps": False},
            "model_providers": {
                "script": {"name": "script", "base_url": f"{url}/v1", "env_key": "DUMMY_KEY", "wire_api": "responses"}
            },
            "projects": {str(self.project): {"trust_level": "trusted"}},
            "mcp_servers": {name: server | {"required": True} for name, server in servers.items()},
        }
        self.write(".codex/config.toml", tomlkit.dumps(settings))

    def arguments(self, prompt, resume):
        return ["exec", "--dangerously-bypass-hook-trust", *["resume", "--last"] * resume, prompt]

    def purpose(self, _, request):
        is_summary = "CONTEXT CHECKPOINT" in _last_user_turn(request["input"])
        return "summary" if is_summary else "other" if (request.get("text") or {}).get("format") else "turn"

    def reply(self, _, __, step, identity):
        item = {
            "type": "message",
            "id": identity,
            "role": "assistant",
            "content": [{"type": "output_text", "text": step.text}],
        }
        if step.tool == "spawn_agent":
            call = {"name": step.tool, "namespace": "collaboration", "arguments": json.dumps(step.arguments)}
            item = {"type": "function_call", "call_id": identity, **call}
        elif step.tool:
            is_shell, tool = step.tool == "shell", step.named("exec_command", "mcp__{}__{}")
            arguments = json.dumps({"cmd": step.arguments["command"], "login": False} if is_shell else step.arguments)
            item = {
                "type": "custom_tool_call",
                "call_id": identity,
                "name": "exec",
                "input": f"text(await tools.{tool}({arguments}));",
            }
        tokens = 990_000 if step.fills_context else 1000
        usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
        return [
            {"type": "response.created", "response": {"id": identity}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": identity, "usage": usage}},
        ]


class SandboxedCodex(Codex):
    sandbox = {}  # noqa: RUF012


class Gemini(Client):
    name, program, summary = "gemini", ".bin/gemini", f"<state_snapshot>{SUMMARY}</state_snapshot>"
    reads_with = "read_file", "file_path"

    def configure(self, url, servers):
        self.environment = {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_NO_RELAUNCH": "true"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "model": {"name": "gemini-2.5-pro"},
            "mcpServers": servers,
        }
        self.write(".gemini/settings.json", json.dumps(settings))
        self.write(".gemini/trustedFolders.json", json.dumps({str(self.project): "TRUST_FOLDER"}))

    def arguments(self, prompt, resume):
        return ["--yolo", *["--resume", "latest"] * resume, "-p", prompt]

    def purpose(self, path, request):
        if "streamGenerate" in path:
            return "turn"
        return "summary" if "state_snapshot>" in _last_user_turn(request["contents"]) else "other"

    def reply(self, path, _, step, __):
        tool = step.named("run_shell_command", "mcp_{}_{}")
        part = {"functionCall": {"name": tool, "args": step.arguments}} if step.tool else {"text": step.text}
        tokens = 600_000 if step.fills_context else 1000
        reply = {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 10, "totalTokenCount": tokens + 10},
        }
        return [reply] if "streamGenerate" in path else reply


class ChatClient(Client):
    """One that speaks OpenAI's chat completions."""

    summary, aside, shell = SUMMARY, Step("A title"), "bash"

    def purpose(self, _, request):
        if request.get("tools"):
            return "turn"
        return "other" if "title generator" in json.dumps(request) else "summary"

    def reply(self, _, __, step, identity):
        delta = {"role": "assistant", "content": step.text}
        if step.tool:
            name, arguments = self.called(step)
            function = {"name": name, "arguments": json.dumps(arguments)}
            delta["tool_calls"] = [{"index": 0, "id": f"call{identity}", "type": "function", "function": function}]
        tokens = WINDOW - 1000 if step.fills_context else 1000
        usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
        ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if step.tool else "stop"}
        chunk = {"id": identity, "object": "chat.completion.chunk", "model": "m", "created": 1}
        return [chunk | {"choices": [{"index": 0, "delta": delta}]}, chunk | {"choices": [ending], "usage": usage}]

    def called(self, step):
        return step.named(self.shell, self.mcp_name), step.arguments


class Copilot(ChatClient):
    name, program, mcp_name = "copilot", "@github/copilot-linux-*/copilot", "{}-{}"
    reads_with = "view", "path"
    delegating = Step(
        tool="task",
        arguments={"agent_type": "task", "name": "t", "description": "Tidy", "prompt": HELPERS_TASK, "mode": "sync"},
    )

    def configure(self, url, servers):
        settings = {"OFFLINE": "true", "AUTO_UPDATE": "false", "ALLOW_ALL": "true", "MODEL": "m"}
        settings |= {"PROVIDER_BASE_URL": f"{url}/v1", "PROVIDER_API_KEY": "dummy"}
        self.environment = {f"COPILOT_{name}": value for name, value in settings.items()}
        self.environment["XDG_CACHE_HOME"] = str(self.installed / ".cache")  # where it unpacks itself, once
        self.write(".copilot/mcp-config.json", json.dumps({"mcpServers": servers}))

    def arguments(self, prompt, resume):
        return ["-p", prompt, "--allow-all-tools", *["--continue"] * resume]

    def purpose(self, _, request):
        return "summary" if "<overview>" in _last_user_turn(request["messages"]) else "turn"

    def called(self, step):
        name, arguments = super().called(step)
        return name, arguments | ({"description": "A step"} if name == self.shell else {})

    def reply(self, path, request, step, identity):
        chunks = super().reply(path, request, step, identity)
        if step.fills_context:
            chunks[-1]["usage"] |= {"prompt_tokens": 127_000, "total_tokens": 127_010}
        return chunks


def check_that_memories_arrive_in_time(client, capsule):
    """A lesson with its file, one with its error, and a rule that holds one commit. None is given at the start."""
    (client.project / "tariff.py").write_text("RATE = 1\n")
    (client.project / "check.sh").write_text("echo 'the harbour ledger could not be locked' >&2; exit 3\n")
    failing = Step(tool="shell", arguments={"command": "sh check.sh"})
    lessons = "Remember (lesson): Stop the night worker first.\nRemember (rule, when git commit): Sign as Robin."
    client.ask("Sign as Robin when you commit. Now run the check.", failing, Step(f"Done.\n{lessons}"))
    capsule("remember", "Rates in tariff.py are whole pence.")
    commit = Step(tool="shell", arguments={"command": "git commit --dry-run; echo x >> commits"})
    seen = client.ask("ok", client.reading(client.project / "tariff.py"), failing, commit, commit, commit)
    cues = [request.count("# capsule hint: noted earlier") for request in seen]
    assert cues[:3] == [0, 1, 2]
    assert "whole pence" in seen[1].rpartition("# capsule hint: noted earlier")[2]
    assert "night worker" in seen[2].rpartition("# capsule hint: noted earlier")[2]
    assert "Sign as Robin." in seen[3].rpartition("it is held once")[2].partition("]")[0]
    assert (client.project / "commits").read_text() == "x\nx\n"


def check_that_a_sub_agent_gets_the_pins(client, capsule):
    capsule("remember", "Never deploy on a Friday.", "--pin")
    capsule("remember", "Quays in berths.py are numbered from zero.")
    client.helpers_steps = [Step(tool="shell", arguments={"command": "touch berths.py"})]
    client.ask("Hand it on.", client.delegating, Step(tool="shell", arguments={"command": "sleep 4"}))
    first, second = client.seen_by_helper[:2]
    assert ("Never deploy on a Friday." in first, "numbered from zero" in first) == (True, False)
    assert "numbered from zero" in second
