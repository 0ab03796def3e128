"""Lists the public surface of the installed capsulekit, one fact a line, by using it as a program would."""

import asyncio
import dataclasses
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from functools import cache
from pathlib import Path

import mcp

import capsulekit

HERE = Path(__file__).resolve().parent
CAPSULE = [sys.executable, "-m", "capsulekit"]
LOG = HERE.parents[1] / "examples/ships_log/stormy_night.md"

# Each is run with --json, in this order, in one workspace.
SCENARIO = (
    ("init", "--from", "log.md"),
    ("note", "priority", "Mend the jackline", "--why", "It is chafed", "--ttl", "2h"),
    ("note", "done", "Reefed the sail", "--why", "The wind"),
    ("note", "decision", "Sail at dawn", "--why", "The tide"),
    ("note", "list"),
    ("note", "close", "1"),
    ("handoff", "--transcript", "log.md"),
    ("ingest", "log.md", "broken.jsonl", "--no-embed"),
    ("remember", "Replace the port jackline", "--quote", "jackline chafed through", "--tag", "gear", "--key", "line"),
    ("recall", "jackline"),
    ("show", "log"),
    ("memories",),
    ("consolidate",),
    ("once", "reply:1", "--", "true"),
    ("ledger", "claim", "reply:2"),
    ("ledger", "release", "reply:2"),
    ("ledger", "done", "reply:2"),
    ("ledger", "list", "--key", "reply:2"),
    ("ledger", "claim", "reply:2"),
    ("wake",),
    ("check",),
    ("shadow",),
    ("shadow", "--accept", "todo.md", "--why", "Known"),
    ("trace", "ticket 4471 is open"),
    ("connect", "claude-code"),
    ("doctor",),
    ("import", "bare.json", "--no-embed"),
    ("forget", "log"),
)
PAGES = (
    "",
    "wake",
    "shadow",
    "actions?prefix=reply&most=5",
    "memories?q=jackline",
    "memories?trajectory=fact&skip=1",
    "agents?agent=main",
    "line?ref=broken%23line_1&around=2",
)


@cache
def surface():
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        lines = {*commands(()), *json_keys(home), *python_names(), *results(home), *mcp_tools(home), *pages(home)}
    return sorted(lines)


def run(*arguments, home=None):
    return subprocess.run([*CAPSULE, *arguments], cwd=home, capture_output=True, text=True, check=False).stdout


def commands(path):
    """From the help, in which a flag that takes a value is followed by that value's name."""
    text, name = run(*path, "--help"), " ".join(("capsule", *path))
    options, _, subcommands = text.partition("\nOptions:\n")[2].partition("\nCommands:\n")
    yield f"command {name}"
    for flags, value in re.findall(r"(?m)^  (-[\w-]+(?:(?:, | / )-[\w-]+)*)( [A-Z\[])?", options):
        for flag in re.findall(r"-[\w-]+", flags):
            yield f"flag {name} {flag}{' VALUE' if value else ''}"
    for subcommand in re.findall(r"(?m)^  ([a-z]+) ", subcommands.partition("\n\n")[0]):
        yield from commands((*path, subcommand))


def json_keys(home):
    shutil.copy(LOG, home / "log.md")
    (home / "todo.md").write_text("- [ ] ticket 4471 is open\n")
    (home / "junk.db").write_text("not a database")
    (home / "broken.jsonl").write_text('{"role": "user", "content": "The pump is loud."}\n{oops\n')
    (home / "bare.json").write_text('[{"essence": "The yard closes on Fridays"}]')
    for arguments in SCENARIO:
        name = " ".join(arguments[:2] if arguments[0] in ("ledger", "note") else arguments[:1])
        end = arguments.index("--") if "--" in arguments else len(arguments)
        printed = json.loads(run(*arguments[:end], "--json", *arguments[end:], home=home))
        yield from (f"json {name} {path}" for path in key_paths(printed, ""))
        if name == "init":
            with (home / "capsule.toml").open("a") as file:
                file.write(
                    '\n[recall]\nmodel = "none"\n[[section]]\ntitle = "Notes"\nsource = "file"\npath = "log.md"\n'
                )


def key_paths(value, path):
    if isinstance(value, list):
        for each in value:
            yield from key_paths(each, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(".env"):
        for key, each in value.items():
            yield f"{path}.{key}"
            yield from key_paths(each, f"{path}.{key}")


def python_names():
    for name in capsulekit.__all__:
        exported = getattr(capsulekit, name)
        yield f"name {name}"
        if inspect.isfunction(exported) or dataclasses.is_dataclass(exported):
            yield from arguments_of(name, exported)
        elif inspect.isclass(exported) and issubclass(exported, Exception):
            yield from (f"error {name} is a {base.__name__}" for base in exported.__mro__[1:-2])
            yield f"error {name} exits {exported.exit_status}"
    for name, member in inspect.getmembers(capsulekit.Workspace):
        if name[0] != "_" or name in ("__enter__", "__exit__"):
            yield f"name Workspace.{name}"
        if name[0] != "_" and inspect.isfunction(member):
            yield from arguments_of(f"Workspace.{name}", member)


def arguments_of(name, function):
    """A new argument is no break if it is optional, so the required ones are one fact together."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"requires {name}({', '.join(each.name for each in named if each.default is each.empty)})"
    for place, each in enumerate(parameters, 1):
        if each.kind == each.VAR_POSITIONAL:
            yield f"argument {name} takes any number from place {place}"
        elif each.kind != each.VAR_KEYWORD:
            yield f"argument {name} {each.name}" + ("" if each.default is each.empty else f" = {each.default!r}")
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"argument {name} {each.name} is in place {place}"


def results(home):
    """The fields of what each method returns, and the keywords that it takes through `**options`."""
    options = {
        "remember": {"ref": "broken#line_1", "quote": "pump", "key": "k", "trajectory": "fact", "context": {}}
        | {"tags": ["t"], "importance": 0.5, "shared": False},
        "recall": {"tag": "t", "trajectory": "fact", "speaker": None, "author": "main", "since": "2020-01-01"}
        | {"until": None, "as_of": None, "archived": True, "explain": True, "record": False},
        "once": {"check": None, "retry": False, "every": "1h", "lease": "1h"},
    }
    with capsulekit.open(home) as workspace:
        calls = {
            "remember": ("The pump is loud",),
            "recall": ("pump",),
            "once": ("reply:3", str),
            "wake": (),
            "look": (),
            "note": ("next", "Oil the pump"),
            "handoff": (),
            "ingest": (home / "broken.jsonl",),
            "show": ("broken#line_1",),
            "memories": (),
            "consolidate": (),
            "check": (),
            "shadow": (),
            "trace": ("ticket 4471 is open",),
            "claim": ("reply:4",),
            "done": ("reply:4",),
            "actions": (),
            "action": ("reply:4",),
            "import_": (home / "bare.json",),
        }
        for name, arguments in calls.items():
            result = getattr(workspace, name)(*arguments, **options.get(name, {}))
            yield from (f"argument Workspace.{name} {keyword}" for keyword in options.get(name, ()))
            yield from (f"field {type(result).__name__}.{field.name}" for field in dataclasses.fields(result))
        yield f"attribute Workspace.home is a {type(workspace.home).__name__}"


def mcp_tools(home):
    async def listed():
        server = mcp.StdioServerParameters(
            command=CAPSULE[0], args=[*CAPSULE[1:], "mcp"], cwd=home, env=dict(os.environ)
        )
        async with mcp.Client(server) as client:
            return (await client.list_tools()).tools

    for tool in asyncio.run(listed()):
        yield f"tool {tool.name} requires ({', '.join(tool.input_schema.get('required', ()))})"
        for name, shape in tool.input_schema["properties"].items():
            yield f"tool {tool.name} takes {name}"
            yield from (f"tool {tool.name} takes {name} = {choice}" for choice in shape.get("enum", ()))


def pages(home):
    with subprocess.Popen([*CAPSULE, "ui"], cwd=home, stdout=subprocess.PIPE, text=True) as server:
        try:
            root, _, token = server.stdout.readline().strip().partition("?")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for page in PAGES:
                try:
                    status = direct.open(f"{root}{page}{'&' if '?' in page else '?'}{token}", timeout=60).status
                except urllib.error.HTTPError as error:
                    status = error.code
                yield f"page /{page} answers {status}"
        finally:
            server.terminate()


if __name__ == "__main__":
    print(*surface(), sep="\n")
