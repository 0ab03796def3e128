"""Tool calls that changed the world outside the working folder."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsulekit.readers.catalog import known_tools
from capsulekit.text.lines import clip, flatten

_COMMIT = r"(?m)^\[[^\]\n]{1,200} ([0-9a-f]{7})[0-9a-f]*\] (.*)"
_LINK = r"https?://\S+/(pull|issues|merge_requests)/(\d+)"
_HERE_DOCUMENT = r"(?s)<<-? *['\"]?(\w+)['\"]?.*?\n\s*\1\b"
_QUOTED = r"""(?s)'[^']*'|"(?:\\.|[^"\\])*\""""
_OUTWARD = (
    r"(?:^|[;&|(\n]|\b(?:do|then|sudo|time) ) *(?:\w+=\S* +)*("
    r"git (?:-[Cc] \S+ )*(?:commit|push|cherry-pick|revert)"
    r"|(?:gh|glab) (?:pr|mr|issue|release) (?:create|comment|note|merge|close|review|edit|ready)"
    r"|gh api\b(?=[^;&|\n]*(?:-X ?(?:POST|PATCH|PUT|DELETE)|--method (?!GET)| -[fF] ))"
    r"|curl\b(?=[^;&|\n]*(?:-X ?(?:POST|PATCH|PUT|DELETE)| -d | --data| --json|--mail-rcpt))"
    r"|(?:sendmail|mailx?|msmtp|mutt|swaks) |(?:npm|cargo|uv|poetry) publish|twine upload|docker push"
    r"|terraform apply|kubectl (?:apply|delete)"
    r"|(?:\w+ )?[\w./-]*\b(?:send|reply|refund|deploy|publish)[\w-]*\.(?:py|sh)\b"
    r")"
)
_OUTWARD_TOOL = (
    r"(?i)(?:^|[_-])(?:send|reply|post|comment|publish|create|update|delete|merge|refund|pay|charge|deploy|forward)"
    r"(?:$|[_A-Z-])"
)
_NOT_OUTWARD = r"(?i)(?:^|_)(?:get|list|search|read|fetch|capsule)_"

IN_GIT = ("commit", "git")  # the kinds of which git keeps its own record


class OutwardAction(NamedTuple):
    kind: str  # commit, git (any other step of git's), pull_request, issue or other
    name: str  # short, such as "commit 1a2b3c4"
    detail: str = ""


def outward_actions(tool: str, kind: str, text: str, output: str, *, succeeded: bool) -> Iterator[OutwardAction]:
    """A commit counts even if a later step failed."""
    if kind == "other" and succeeded and _is_outward_tool(tool):
        yield OutwardAction("other", tool, clip(flatten(text.replace("\n", ", ")), 100))
    if kind != "shell":
        return
    bare = re.sub(_QUOTED, "''", re.sub(_HERE_DOCUMENT, "", text)).replace("\\\n", " ")
    steps = [flatten(step) for step in re.findall(_OUTWARD, bare)] if "--dry-run" not in bare else []
    commits = re.findall(_COMMIT, output) if re.search(r"\bgit\b.* (?:commit|cherry-pick|revert|rebase)", text) else []
    for commit, subject in commits:
        yield OutwardAction("commit", f"commit {commit}", clip(subject, 60))
    for step in dict.fromkeys(steps) if succeeded else ():
        if not (commits and step.startswith("git") and not step.endswith("push")):
            yield from _described(step, text, output)


def _is_outward_tool(tool: str) -> bool:
    """A client's own tools stay within its session, whatever they are called."""
    return tool not in known_tools() and bool(re.search(_OUTWARD_TOOL, tool)) and not re.search(_NOT_OUTWARD, tool)


def _described(step: str, command: str, output: str) -> Iterator[OutwardAction]:
    whole = flatten(command[max(command.find(step), 0) :])
    if step.endswith("create") and (links := re.findall(_LINK, output)):
        title = re.search(r"""(?:--title|-t)[ =]["']([^"']+)""", command)
        for linked, number in dict.fromkeys(links):
            kind, noun = ("issue", "issue") if linked == "issues" else ("pull_request", "pull request")
            yield OutwardAction(kind, f"{noun} #{number}", clip(title[1], 60) if title else "")
    elif step.startswith("git") and step.endswith("push"):
        if "Everything up-to-date" not in output and "[rejected]" not in output:
            branch = re.search(r" -> (\S+)", output)
            yield OutwardAction("git", f"push to {branch[1]}" if branch else "push")
    elif step != "gh api" or "graphql" not in whole or "mutation" in whole:
        name = clip(re.sub(r"repos/[^/ ]+/[^/ ]+/", "", whole), 100)
        yield OutwardAction("git" if step.startswith("git") else "other", name)
