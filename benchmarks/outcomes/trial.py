"""Do earlier sessions change the outcome of a task? README.md has the method and the commands."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = tomllib.loads((HERE / "tasks.toml").read_text(encoding="utf-8"))
CAPSULE = Path(sys.executable).parent / "capsule"
SETTINGS = {"a": "no memory", "b": "memory file", "c": "hooks", "d": "teaching"}
TASKS = {
    f"{letter}{number:02}": task
    for letter in SETTINGS
    for number, task in enumerate(DATA["teaching" if letter == "d" else "task"], 1)
}
ADD = r"""add() { printf '\n\n%b\n' "$1" >> "${2:-$MODULE}"; }"""


def environment(root: Path, home: Path | None = None) -> dict[str, str]:
    """Nothing of the user's but the embedding model. The default home has no store, so a solver cannot recall."""
    return {
        **{name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_"))},
        **{f"GIT_{who}_{what}": "dev@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
        "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
        "HOME": str(home or root / "home"),
        "PATH": f"{root / 'bin'}:/usr/bin:/bin",
        "LANG": "C.UTF-8",
    }


def script(root: Path, folder: Path, text: str, **variables: str) -> None:
    subprocess.run(["bash", "-ec", text], cwd=folder, env=environment(root) | variables, check=True)


def commit(root: Path, folder: Path, change: str, subject: str, days_ago: int = 0) -> None:
    date = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat(timespec="seconds")
    text = f"{change}\ngit add -A; git commit -qm {shlex.quote(subject)}"
    script(root, folder, text, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)


class Client:
    """Plays Claude Code for one session: writes its transcript, and fires the hooks that `home` registers."""

    def __init__(self, root: Path, folder: Path, home: Path, name: str, days_ago: int = 0) -> None:
        self.folder, self.age = folder, timedelta(days=days_ago)
        self.env = environment(root, home) | {"CLAUDE_PROJECT_DIR": str(folder)}
        self.id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{folder}/{name}"))
        self.transcript = home / ".claude/projects" / re.sub(r"\W", "-", str(folder)) / f"{self.id}.jsonl"
        settings = home / ".claude/settings.json"
        self.hooks = json.loads(settings.read_text())["hooks"] if settings.exists() else {}

    def capsule(self, *arguments: str) -> str:
        return subprocess.check_output([CAPSULE, *arguments], cwd=self.folder, env=self.env, text=True)

    def memories(self) -> list[dict]:
        return [each for each in map(json.loads, self.capsule("export").splitlines()) if each.get("type") == "memory"]

    def write(self, role: str, content: str | list[dict]) -> None:
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        earlier = self.transcript.read_text().splitlines() if self.transcript.exists() else []
        record = {
            "type": role,
            "sessionId": self.id,
            "uuid": str(uuid.uuid4()),
            "parentUuid": json.loads(earlier[-1])["uuid"] if earlier else None,
            "timestamp": (datetime.now(UTC) - self.age).isoformat(),
            "cwd": str(self.folder),
            "gitBranch": "main",
            "message": {"role": role, "content": content},
        }
        with self.transcript.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def run_hook(self, command: str, payload: str) -> str:
        return subprocess.check_output(command, shell=True, cwd=self.folder, env=self.env, input=payload, text=True)

    def fire(self, event: str, matched: str = "", **more: object) -> dict:
        payload = {"hook_event_name": event, "session_id": self.id, "transcript_path": str(self.transcript)}
        for group in self.hooks.get(event, []):
            if re.fullmatch(group.get("matcher", ".*"), matched):
                [hook] = group["hooks"]
                return answer_in(self.run_hook(hook["command"], json.dumps(payload | {"cwd": str(self.folder)} | more)))
        return {}

    def start(self) -> str:
        return said(self.fire("SessionStart", "startup", source="startup"))

    def prompt(self, text: str) -> str:
        hint = said(self.fire("UserPromptSubmit", prompt=text))
        self.write("user", text)
        return hint

    def call(self, command: str, run) -> tuple[str, str]:
        """Returns the result of `run`, which a denial prevents, and what the hooks said."""
        use, given = f"toolu_{uuid.uuid4().hex}", {"command": command}
        call = {"tool_name": "Bash", "tool_input": given, "tool_use_id": use}
        self.write("assistant", [{"type": "tool_use", "id": use, "name": "Bash", "input": given}])
        before = self.fire("PreToolUse", "Bash", **call)
        if before.get("permissionDecision") == "deny":
            self.write("user", [{"type": "tool_result", "tool_use_id": use, "content": said(before), "is_error": True}])
            return "A hook denied this command, and it did not run.", said(before)
        code, output = run()
        output = f"Exit code {code}\n{output}" if code else output
        self.write("user", [{"type": "tool_result", "tool_use_id": use, "content": output, "is_error": bool(code)}])
        if code:
            after = self.fire("PostToolUseFailure", "Bash", error=output, **call)
        else:
            after = self.fire("PostToolUse", "Bash", tool_response={"stdout": output, "stderr": ""}, **call)
        return output, "\n".join(filter(None, (said(before), said(after))))

    def reply(self, text: str) -> None:
        self.write("assistant", [{"type": "text", "text": text}])
        self.fire("Stop", last_assistant_message=text)


def answer_in(printed: str) -> dict:
    return json.loads(printed or "{}").get("hookSpecificOutput", {})


def said(answer: dict) -> str:
    return "\n".join(filter(None, (answer.get("permissionDecisionReason"), answer.get("additionalContext"))))


def history(package: str) -> list[tuple[int, str]]:
    """The sessions, oldest first, each with its age in days."""
    text = "".join((HERE / "history" / f"{name}.txt").read_text(encoding="utf-8") for name in ("common", package))
    sessions = re.findall(r"(?ms)^# (\d+)\n(.*?)(?=^# |\Z)", text)
    return sorted(((int(days), turns) for days, turns in sessions), reverse=True)


def remember_lines(package: str) -> list[str]:
    return [line for _, turns in history(package) for line in turns.splitlines() if line.startswith("Remember ")]


def play(client: Client, turns: str) -> None:
    client.start()
    for turn in re.split(r"(?m)^> ", turns)[1:]:
        prompt, _, rest = turn.partition("\n")
        client.prompt(prompt)
        for command, output in re.findall(r"(?m)^\$ (.*)\n\| (.*)\n", rest):
            client.call(command, lambda output=output: (0, output))
        client.reply(re.sub(r"(?m)^[$|] .*\n", "", rest).strip().replace("\n", "\n\n"))


class Attempt:
    """One task in one setting. Only `folder` is for the solver's eyes."""

    def __init__(self, root: Path, name: str) -> None:
        self.root, self.name, self.task, self.setting = root, name, TASKS[name], SETTINGS[name[0]]
        self.folder = root / "work" / name / self.task["package"]
        self.private = root / "private" / name
        self.log = self.private / "given.jsonl"
        self.client = Client(root, self.folder, self.private, name)

    def give(self, text: str) -> str:
        with self.log.open("a") as log:
            log.write(json.dumps(text) + "\n")
        return f"<system-reminder>\n{text}\n</system-reminder>\n" if text else ""

    def bytes_given(self) -> int:
        return sum(len(json.loads(line).encode()) for line in self.log.read_text().splitlines())

    def memory_file(self) -> str:
        lines = remember_lines(self.task["package"]) if self.setting == "memory file" else []
        return "\n".join(["Contents of MEMORY.md, your notes from earlier sessions:", *lines]) if lines else ""

    def begin(self) -> str:
        start = self.give(self.memory_file() or self.client.start())
        hint = self.give(self.client.prompt(self.task["prompt"]))
        return f"{start}Working directory: {self.folder}\n\nUser: {self.task['prompt']}\n{hint}"

    def act(self, command: str) -> str:
        def run() -> tuple[int, str]:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            env = environment(self.root, self.private if self.setting == "teaching" else None)
            done = subprocess.run(["bash", "-c", command], cwd=self.folder, env=env, errors="replace", **streams)
            return done.returncode, done.stdout

        output, added = self.client.call(command, run)
        return f"{output.rstrip()}\n{self.give(added)}"

    def run_agent(self, agent: str) -> None:
        """The hooks are registered in the folder, through `hook`, which counts what they give."""
        if self.client.hooks:
            for groups in self.client.hooks.values():
                for hook in (hook for group in groups for hook in group["hooks"]):
                    hook["command"] = shlex.join([str(self.root / "do"), "hook", self.name, hook["command"]])
            (self.folder / ".claude").mkdir(exist_ok=True)
            (self.folder / ".claude/settings.local.json").write_text(json.dumps({"hooks": self.client.hooks}))
        prompt = self.give(self.memory_file()) + self.task["prompt"]
        subprocess.run(agent, shell=True, cwd=self.folder, input=prompt, text=True, check=False)
        if self.client.hooks and not self.bytes_given():
            sys.exit(
                f"No hook spoke in {self.name}. Use a client that reads .claude/settings.local.json, or the relay."
            )


def passes(root: Path, folder: Path, task: dict, solution: str = "") -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, folder.name), ignore=shutil.ignore_patterns("__pycache__"))
        script(root, copy, f"{ADD}\n{solution}", MODULE=DATA["package"][task["package"]]["module"])
        test = ["timeout", "60", "python", "-c", task["test"]]
        return subprocess.run(test, cwd=copy, env=environment(root), capture_output=True, check=False).returncode == 0


def copy_home(home: Path, copy: Path) -> None:
    """Links are absolute. Left as they are, they would make all copies share the original's store."""
    shutil.copytree(home, copy, symlinks=True)
    for link in [each for each in copy.rglob("*") if each.is_symlink()]:
        if (target := link.readlink()).is_relative_to(home):
            link.unlink()
            link.symlink_to(copy / target.relative_to(home))


def prepare_package(root: Path, name: str, package: dict) -> None:
    folder, home = root / "past" / name, root / "private" / name
    install = ["install", "-q", "--no-deps", "--no-compile", "--target", folder, f"{name}=={package['version']}"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    start = r"rm -rf bin; git init -qb main; printf '__pycache__/\n.claude/\n*.zip\n' > .gitignore"
    commit(root, folder, f"{start}\n{package['setup']}", "Import the release, with our tooling", days_ago=50)
    home.mkdir(parents=True)
    client = Client(root, folder, home, "")
    client.capsule("connect", "claude-code", "--user")
    for number, (days_ago, turns) in enumerate(history(name)):
        play(Client(root, folder, home, str(number), days_ago), turns)
    stored = len(client.memories())
    print(f"{name}: {len(history(name))} sessions, {len(remember_lines(name))} lines, {stored} memories")
    commit(root, folder, package["later"], "Tidy up names")
    # With the original gone, each copy counts as the same repository, moved.
    repository = folder.rename(root / "private" / f"{name}.repository")
    for attempt in (Attempt(root, each) for each, task in TASKS.items() if task["package"] == name):
        shutil.copytree(repository, attempt.folder)
        if "setup" in attempt.task:
            commit(root, attempt.folder, attempt.task["setup"], "Add a tool")
        if attempt.setting == "hooks":
            copy_home(home, attempt.private)
            if len(attempt.client.memories()) != stored:
                sys.exit(f"The copy for {attempt.name} lacks memories of {name}.")
        attempt.private.mkdir(exist_ok=True)
        if attempt.setting == "teaching":
            attempt.client.capsule("connect", "claude-code", "--user")
    shutil.rmtree(home)


def prepare(root: Path) -> None:
    if root.exists():
        sys.exit(f"{root} exists. Give --root a new folder.")
    for name in ("bin", "home"):
        (root / name).mkdir(parents=True)
    for name in ("python", "python3"):
        (root / "bin" / name).symlink_to(Path(sys.executable).resolve())
    command = shlex.join([sys.executable, str(HERE / "trial.py"), "--root", str(root)])
    (root / "do").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (root / "do").chmod(0o755)
    for name, package in DATA["package"].items():
        prepare_package(root, name, package)


def check(root: Path) -> None:
    wrong = []
    for number, task in enumerate(DATA["task"], 1):
        folder = root / "private" / f"{task['package']}.repository"
        solutions = {"untouched": ""} | {key: task[key] for key in ("reference", "natural", "outdated") if key in task}
        for label, solution in solutions.items():
            if passes(root, folder, task, solution) != (label == "reference"):
                wrong.append(f"Task {number} has the wrong outcome for: {label}")
    if wrong:
        sys.exit("\n".join(wrong))
    print(f"All {len(DATA['task'])} tests pass with the reference solution alone.")


def score(root: Path) -> None:
    results = defaultdict(list)
    for attempt in (Attempt(root, name) for name in TASKS):
        if not attempt.log.exists():
            continue
        kind = attempt.task["kind"]
        if attempt.setting == "teaching":
            memories = attempt.client.memories()
            print(f"{attempt.name} ({kind}): {len(memories)} written")
            for memory in memories:
                print(
                    "   ", json.dumps({key: memory[key] for key in ("essence", "trajectory", "cue") if memory.get(key)})
                )
            continue
        passed, size = passes(root, attempt.folder, attempt.task), attempt.bytes_given()
        print(f"{attempt.name} {kind:<10} {'passed' if passed else 'failed'} {size:>6} bytes")
        for row in (kind, "all"):
            results[attempt.setting, row].append((passed, size))
    print(f"\n{'setting':<12} {'kind':<10} {'passed':>8} {'bytes a task':>13}")
    for (setting, kind), rows in sorted(results.items()):
        passed, size = map(sum, zip(*rows, strict=True))
        print(f"{setting:<12} {kind:<10} {f'{passed}/{len(rows)}':>8} {size // len(rows):>13}")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=lambda text: Path(text).resolve(), required=True)
    verbs = parser.add_subparsers(dest="verb", required=True)
    for verb in ("prepare", "check", "score"):
        verbs.add_parser(verb)
    run = verbs.add_parser("run")
    run.add_argument("--agent", required=True, help="a shell command that reads the prompt on its input")
    run.add_argument("tasks", nargs="*", default=[name for name in TASKS if name[0] != "d"])
    for verb in ("begin", "act", "finish", "hook"):
        relay = verbs.add_parser(verb)
        relay.add_argument("task", choices=TASKS, metavar="TASK")
        if verb in ("act", "hook"):
            relay.add_argument("command", nargs=argparse.REMAINDER)
    return parser.parse_args()


def relay(args: argparse.Namespace) -> str:
    attempt = Attempt(args.root, args.task)
    if args.verb == "begin":
        return f"{args.task} has already begun.\n" if attempt.log.exists() else attempt.begin()
    if not attempt.log.exists():
        sys.exit(f"Run `begin {args.task}` first.")
    if args.verb == "finish":
        attempt.client.reply(sys.stdin.read().strip())
        return "Sent.\n"
    if args.verb == "hook":
        printed = attempt.client.run_hook(args.command[0], sys.stdin.read())
        attempt.give(said(answer_in(printed)))
        return printed
    words = args.command
    return attempt.act((words[0] if len(words) == 1 else shlex.join(words)) or sys.stdin.read())


def main() -> None:
    args = arguments()
    if args.verb != "prepare" and not (args.root / "do").exists():
        sys.exit(f"{args.root} holds no trial. Run `prepare` first.")
    if args.verb == "run":
        if unknown := set(args.tasks) - set(TASKS):
            sys.exit(f"There is no task {min(unknown)}. Tasks are named as in a01 or c20.")
        for attempt in (Attempt(args.root, name) for name in args.tasks):
            if not attempt.log.exists():
                attempt.run_agent(args.agent)
    elif "task" in args:
        print(relay(args), end="")
    else:
        {"prepare": prepare, "check": check, "score": score}[args.verb](args.root)


if __name__ == "__main__":
    main()
