"""Work that git holds and no encoder may show: uncommitted, stashed or unpushed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.config.snippets import section_toml
from capsulekit.shadow.coverage import DELIBERATE_PARTS, Sight, shown_text
from capsulekit.shadow.results import ShadowItem
from capsulekit.sources.git import git
from capsulekit.system.worktrees import checkout_of
from capsulekit.text.lines import count, one_line
from capsulekit.wake.deliveries import Delivery

GIT_SECONDS = 3


def items(context: Context, deliveries: Sequence[Delivery]) -> Iterator[ShadowItem]:
    """Raises `SourceError` or `TimeoutError` if git cannot tell."""
    if not checkout_of(home := context.paths.project):
        return

    def lines(*arguments: str) -> list[str]:
        return git(home, *arguments, timeout=GIT_SECONDS).splitlines()

    working = [each for each in deliveries if each.has_space and not each.failure]
    said = shown_text(each for each in deliveries if each.part in DELIBERATE_PARTS)

    def item(
        name: str, why: str, risk: float, command: str, *, by_git_source: bool, names: Sequence[str]
    ) -> ShadowItem:
        is_seen = any(
            (by_git_source and each.source == "git") or f"git {command.split()[1]}" in each.code for each in working
        )
        fix = (
            section_toml(title="Repository", source="git")
            if by_git_source
            else section_toml(title=name.capitalize(), source="command", command=command)
        )
        told = sum(each.lower() in said for each in names)
        deliberate: Sight = "blind" if not told else "seen" if told == len(names) else "partial"
        return ShadowItem(
            f"git:{name}",
            "seen" if is_seen else "blind",
            deliberate,
            one_line(why, 400),
            fix,
            risk * (0.1 if is_seen else 1),
        )

    if changed := [
        line[3:] for line in lines("status", "--porcelain", "--", ".") if line[3:] not in ("capsule.toml", ".gitignore")
    ]:
        why = f"{count(len(changed), 'uncommitted change')}. The next instance may redo or overwrite that work."
        yield item(
            "uncommitted work",
            why,
            0.3,
            "git status --short",
            by_git_source=True,
            names=[Path(each).name for each in changed],
        )
    if stashes := lines("stash", "list"):
        why = f"{count(len(stashes), 'stash', 'stashes')}. The next instance may write that work again."
        yield item("stashes", why, 0.32, "git stash list", by_git_source=False, names=["stash"])
    unpushed = "git log --branches --not --remotes --simplify-by-decoration --format=%D"
    heads = [
        name
        for line in (lines(*unpushed.split()[1:], "--decorate-refs=refs/heads") if lines("remote") else ())
        for name in line.split(", ")
        if name
    ]
    if heads:
        why = f"Unpushed: {', '.join(heads)}. The next instance may take that work for published, or not know of it."
        yield item(
            "unpushed branches",
            why,
            0.28,
            unpushed,
            by_git_source=heads == lines("branch", "--show-current"),
            names=heads,
        )
