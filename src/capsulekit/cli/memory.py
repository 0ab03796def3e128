"""`capsule remember`, `recall`, `hint`, `memories`, `pin`, `unpin`, `share`, `forget` and `consolidate`."""

import os
import sys
from typing import Any

import click

from capsulekit.cli.shared import Verb, given, opened, progress_bar, report, warn
from capsulekit.clients.catalog import calling_session, connected_here
from capsulekit.errors import BadInput
from capsulekit.memory.records import Memory
from capsulekit.memory.sharing import TEAMS_FILE
from capsulekit.system.clock import day
from capsulekit.system.processes import start_no_blas_threads
from capsulekit.text.lines import as_lines, count


@click.command(
    cls=Verb, example='capsule remember "The mail bridge is on port 1144" --key bridge-port --quote "moved it to 1144"'
)
@click.argument("essence")
@click.option("--ref", metavar="POINTER", help="The line that it comes from, which is checked.")
@click.option("--quote", metavar="WORDS", help="Words from that line; the line is found for you.")
@click.option("--key", help="Gives a fact one current value: this one supersedes the last.")
@click.option("--trajectory", metavar="TEXT", help="Why it matters later. Default: judged from the wording.")
@click.option("--context", "facts", metavar="NAME=VALUE", multiple=True, help="Such as topic=, location= or date=.")
@click.option("--tag", "tags", multiple=True, help="May be repeated.")
@click.option("--importance", type=click.FloatRange(0, 1), default=0.7, show_default=True, help="From 0 to 1.")
@click.option("--shared", is_flag=True, help="Let the workspace's other agents recall it.")
@click.option("--pin", is_flag=True, help="Give it in every wake.")
@click.option("--replaces", metavar="ID|POINTER", help="The memory or the transcript line that it corrects.")
@click.option("--when", metavar="CUE", help="A command's start or a path pattern, at which it is due.")
@click.option("--everywhere", is_flag=True, help="Keep it for all your projects.")
def remember(essence: str, facts: tuple[str, ...], **options: Any) -> None:
    """Write a memory."""
    if not all("=" in fact for fact in facts):
        raise BadInput('write --context as NAME=VALUE, such as --context "topic=sea trial".')
    pairs = (fact.partition("=") for fact in facts)
    context = {name.strip().lower(): value for name, _, value in pairs}
    workspace = opened(everywhere=options["everywhere"])
    session = calling_session(workspace)
    options["author"] = "agent" if session or "CAPSULE_LOOP" in os.environ else "person"
    memory = workspace.remember(essence, context=context, session=session, **options)
    report(memory, as_lines([f"Remembered {_line(memory)}", *workspace.remarks_on(memory)]))


@click.command(cls=Verb, example='capsule recall "what was wrong with the pump last week?"')
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--limit", default=10, show_default=True, help="At most this many hits.")
@click.option(
    "--bytes", "budget", type=click.IntRange(500), default=4000, show_default=True, help="Of the printed text."
)
@click.option("--tag", help="Only memories with this tag.")
@click.option("--trajectory", help="Only memories with this trajectory.")
@click.option("--speaker", help="Only what this speaker said: a name, user or assistant.")
@click.option("--author", metavar="AGENT", help="Only what this agent stored.")
@click.option("--since", metavar="TIME", help="Nothing earlier.")
@click.option("--until", metavar="TIME", help="Nothing later.")
@click.option("--as-of", metavar="TIME", help="What was known then, with each key's value at that time.")
@click.option("--now", metavar="TIME", help='What "last week" and recency count from.')
@click.option("--archived", is_flag=True, help="Archived memories too.")
@click.option("--explain", is_flag=True, help="Say why each hit ranked.")
@click.option("--answer", is_flag=True, help="Have the [llm] model write a short, cited answer.")
@click.option("--everywhere", is_flag=True, help="Search your other projects too.")
def recall(words: tuple[str, ...], budget: int, **options: Any) -> None:
    """Search memories and transcripts."""
    from capsulekit.recall.hits import recall_text

    start_no_blas_threads()
    recalled = opened(everywhere=options["everywhere"]).recall(" ".join(words), **options)
    report(recalled, recall_text(recalled, " ".join(words), budget))


@click.command(cls=Verb, example='capsule hint "add a date library to the web app"')
@click.argument("words", metavar="PROMPT", nargs=-1, required=True)
@click.option("--session", metavar="ID", help="Give this session each memory only once between two wakes.")
def hint(words: tuple[str, ...], session: str | None) -> None:
    """Print the few memories that bear on a prompt, and often nothing."""
    start_no_blas_threads()
    hinted = opened().hint(" ".join(words), session)
    report(hinted, hinted.text)


@click.command(cls=Verb, example='capsule memories --trajectory "safety concern"')
@click.option("--tag", help="Only with this tag.")
@click.option("--trajectory", help="Only with this trajectory.")
@click.option("--key", help="Every value that this key has had.")
@click.option("--pinned", is_flag=True, help="Only those that every wake gives.")
@click.option("--distilled", is_flag=True, help="Those that nobody wrote down too, as with --json.")
@click.option("--all", "everything", is_flag=True, help="Distilled, superseded and archived ones too.")
@click.option("--limit", type=click.IntRange(1), help="At most this many. Default: 50, or all with --json.")
@click.option("--everywhere", is_flag=True, help="Only those that you keep for all your projects.")
def memories(limit: int | None, distilled: bool, **options: Any) -> None:
    """List the written memories, the latest first."""
    workspace = opened(everywhere=options["everywhere"])
    distilled = distilled or options["everything"] or given("json")
    found = workspace.memories(limit=limit or (None if given("json") else 50), distilled=distilled, **options)
    lines = [_line(memory) for memory in found.memories]
    if found.total > len(lines):
        lines.append(f"({found.total - len(lines):,} more: add --limit {found.total})")
    if hidden := 0 if distilled else workspace.memories(limit=0, **options).total - found.total:
        lines.append(f"({hidden:,} distilled from transcripts: add --distilled)")
    report(found, as_lines(lines) or "No memories.")


@click.command(cls=Verb, example="capsule pin 3f2a9c1e")
@click.argument("memory_id")
def pin(memory_id: str) -> None:
    """Have every wake give a memory."""
    memory = (workspace := opened()).pin(memory_id)
    report(memory, as_lines([f"Pinned {_line(memory)}", *workspace.remarks_on_pins(memory)]))


@click.command(cls=Verb, example="capsule unpin 3f2a9c1e")
@click.argument("memory_id")
def unpin(memory_id: str) -> None:
    """Lift a memory's pin. The memory stays."""
    memory = opened().unpin(memory_id)
    report(memory, f"Unpinned {_line(memory)}")


@click.command(cls=Verb, example="capsule share 3f2a9c1e")
@click.argument("memory_ids", metavar="MEMORY_ID...", nargs=-1, required=True)
def share(memory_ids: tuple[str, ...]) -> None:
    """Write memories into the project's AGENTS.md, for the team."""
    workspace = opened()
    shared, file = workspace.share(*memory_ids), workspace.home / TEAMS_FILE
    for client in connected_here(workspace.home):
        if file.resolve() not in client.instructions(workspace.home):
            warn(f"{client.name} may not load it. Add the line @{TEAMS_FILE} to {client.instruction_files[0]}.")
    lines = [f"Shared {memory.capsule_id[:8]}: {memory.essence}" for memory in shared.memories]
    report(shared, as_lines([*lines, f"Review {file}, and commit it."]))


@click.command(cls=Verb, example="capsule forget 3f2a9c1e\ncapsule forget sea_trial#line_41\ncapsule forget sea_trial")
@click.argument("target", metavar="MEMORY_ID|POINTER|TRANSCRIPT")
def forget(target: str) -> None:
    """Erase a memory, one turn or a whole transcript for good."""
    workspace = opened()
    gone = workspace.forget(target)
    warn(*gone.warnings)
    lines = [" ".join([f"Erased memory {memory.capsule_id}.", *memory.reach()]) for memory in gone.memories]
    for ref in (ref for memory in gone.memories for ref in memory.refs):
        lines.append(f"The line that it cited remains; `{workspace.command('forget', ref)}` erases that turn.")
    if not gone.memories:
        distilled = count(gone.distilled, "distilled memory", "distilled memories")
        counts = f"{count(gone.messages, 'message')} and {distilled}"
        lines.append(f"Erased {', '.join(gone.transcripts) or 'the turn'}: {counts}. The original file is untouched.")
    report(gone, as_lines(lines))


@click.command(cls=Verb, example="capsule consolidate")
def consolidate() -> None:
    """Finish pending work, promote notes, archive idle memories.

    Exits 1 if the chat model left work queued.
    """
    with progress_bar() as progress:
        done = opened().consolidate(progress=progress)
    warn(*done.warnings)
    summary = (
        f"Promoted {count(len(done.memories), 'note')}, distilled {count(done.distilled, 'memory', 'memories')}, "
        f"embedded {count(done.embedded, 'passage')}, archived {done.archived:,}, pruned "
        f"{count(done.pruned, 'message')}."
    )
    report(done, summary + model_use(done.tokens, done.dropped))
    sys.exit(bool(done.queued))


def model_use(tokens: int, dropped: int) -> str:
    use = f" The model used {tokens:,} tokens; {dropped:,} of its memories quoted no line and were dropped."
    return use if tokens or dropped else ""


def _line(memory: Memory) -> str:
    state = "" if memory.state == "current" else memory.state.upper()
    facts = (
        day(memory.context["date"]),
        memory.trajectory,
        memory.key and f"key {memory.key}",
        memory.transcript_ref,
        "pinned" if memory.pinned else "",
        "for all projects" if memory.everywhere else "",
        f"{state} by {memory.replaced_by[:8]}" if memory.replaced_by else state,
    )
    return f"{memory.capsule_id[:8]}: {memory.essence} [{', '.join(filter(None, facts))}]"
