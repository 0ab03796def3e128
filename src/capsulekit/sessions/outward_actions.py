"""Tool calls that may have changed the world outside: all that are not known only to read or to work locally."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from capsulekit.readers.reader import known_tools
from capsulekit.text.lines import clip, flatten
from capsulekit.text.shell_steps import Effect, Step, is_reading_verb, steps_of

_COMMIT = r"(?m)^\[[^\]\n]{1,200} ([0-9a-f]{7})[0-9a-f]*\] (.*)"
_LINK = r"https?://\S{1,200}/(pull|issues|merge_requests)/(\d+)"
_SHORT_RESULT = 80

IN_GIT = ("commit", "git")  # the kinds of which git keeps its own record


class OutwardAction(NamedTuple):
    kind: str  # commit, git (any other step of git's), pull_request, issue, other, or unknown (some program was run)
    name: str  # short, such as "commit 1a2b3c4"
    detail: str = ""
    is_confirmed: bool = True  # by the call's status, or by an id in its output

    def __str__(self) -> str:
        text = f"ran `{self.name}`" if self.kind == "unknown" else ": ".join(filter(None, (self.name, self.detail)))
        return flatten(text) + ("" if self.is_confirmed else " (outcome not on record)")


def outward_actions(tool: str, kind: str, text: str, output: str, *, succeeded: bool) -> Iterator[OutwardAction]:
    """A commit counts even if a later step failed."""
    if kind == "other" and succeeded and _is_outward_tool(tool):
        given, result = clip(flatten(", ".join(filter(None, text.splitlines()))), 120), flatten(output)
        is_telling = len(result) <= _SHORT_RESULT and any(map(str.isdigit, result))  # as an id is
        yield OutwardAction("other", tool, f"{given} → {result}" if is_telling else given)
    if kind != "shell":
        return
    steps = steps_of(text)
    may_commit = any(step.words[0].endswith("git") or step.effect is Effect.UNKNOWN for step in steps)
    commits = re.findall(_COMMIT, output) if may_commit and re.search("commit|cherry-pick|revert|rebase", text) else []
    for commit, subject in commits:
        yield OutwardAction("commit", f"commit {commit}", clip(subject, 72))
    for step in dict.fromkeys(steps) if succeeded else ():
        if step.effect is Effect.UNKNOWN:
            yield OutwardAction("unknown", _written_out(step), "", step.gives_status)
        elif step.effect is Effect.OUTWARD and not (commits and step.words[0] == "git" and "push" not in step.words):
            yield from _described(step, output)


def _is_outward_tool(tool: str) -> bool:
    """A client's own tools stay within its session. Any other is known to read only by the verb that it starts with."""
    named = re.fullmatch(r"mcp__(.+?)__(.+)|mcp_([^_]+)_(.+)", tool)
    if not named and tool in known_tools():
        return False
    server, name = (named[1] or named[3], named[2] or named[4]) if named else ("", tool)
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    if len(words) > 1 and (words[0] in server.lower() or words[1] == "get"):  # as in slack_list_channels
        words = words[1:]
    reads = bool(words) and is_reading_verb(words[0]) and not {"and", "or"} & set(words)
    return server != "capsule" and not (reads and words[0] not in ("checkout", "plan", "log", "build", "resolve"))


def _described(step: Step, output: str) -> Iterator[OutwardAction]:
    words = step.words
    if "create" in words[:4] and (links := re.findall(_LINK, output)):
        titles = [title for flag, title in pairwise(words) if flag in ("--title", "-t")]
        for linked, number in dict.fromkeys(links):
            kind, noun = ("issue", "issue") if linked == "issues" else ("pull_request", "pull request")
            yield OutwardAction(kind, f"{noun} #{number}", clip(flatten("".join(titles[:1])), 72))
    elif words[0] == "git" and "push" in words:
        if "Everything up-to-date" not in output and "[rejected]" not in output:
            branch = re.search(r" -> (\S+)", output)
            yield OutwardAction(
                "git", f"push to {branch[1]}" if branch else "push", "", bool(branch) or step.gives_status
            )
    else:
        yield OutwardAction("git" if words[0] == "git" else "other", _written_out(step), "", step.gives_status)


def _written_out(step: Step) -> str:
    program = step.words[0] if step.words[0].count("/") < 3 else step.words[0].rpartition("/")[2]
    line = " ".join([program, *(f'"{word}"' if " " in word else word for word in step.words[1:])])
    return clip(re.sub(r"repos/[^/ ]++/[^/ ]++/", "", flatten(line)), 120)
