"""What is done at each moment of a session."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from capsulekit.clients.catalog import lacks_newer_hooks, recorded_ending
from capsulekit.clients.client import Answer, Client, Event, Moment, mark_fired
from capsulekit.config.essentials import last_valid
from capsulekit.config.paths import CAPSULE_FILE, HANDOFF_FILE
from capsulekit.conversation import Conversation
from capsulekit.errors import BadInput
from capsulekit.hooks import guards
from capsulekit.sessions.instances import Instance, Start, mark_of_a_brief
from capsulekit.system import faults
from capsulekit.system.processes import start_no_blas_threads
from capsulekit.text.lines import one_line, size
from capsulekit.workspace import Workspace

_MOST_CAUSE_BYTES, _MOST_OLD_BYTES = 250, 9400


def answer(client: Client, event: Event, workspace: Workspace) -> Answer:
    mark_fired(workspace.paths, client, event)
    if event.moment is Moment.BEFORE_CALL:
        # A call that is held must not claim its key.
        return Answer(denial=_reminder(client, event, workspace) or guards.before_call(client, event, workspace))
    if event.moment is Moment.HELPER_START:
        return Answer(
            for_model=Conversation(workspace.opener, Instance(event.session, helper=event.helper)).start_helper()
        )
    if event.moment is Moment.AFTER_CALL:
        guards.after_call(client, event, workspace)
    start = client.start_in(event, workspace.paths)
    ends_a_turn = event.moment in (Moment.COMPACTION, Moment.END_OF_TURN)
    if start or ends_a_turn:
        _settle_calls(client, event, workspace, is_a_start=bool(start))
    due, event = _reminder(client, event, workspace) if event.call else "", client.addressed(event)
    workspace = workspace.for_audience(event.audience)  # only the ledger is the same for all
    if ends_a_turn:
        return _end_turn(client, event, workspace)
    texts = (start and _wake_text(client, event, start, workspace), event.prompt and _hint(client, event, workspace))
    return Answer(for_model="\n".join(text for text in (*texts, due) if text))


def _settle_calls(client: Client, event: Event, workspace: Workspace, *, is_a_start: bool) -> None:
    from capsulekit.ledger.guarded_calls import settle_open

    ended = str(event.transcript) if event.transcript and event.moment is Moment.END_OF_TURN else None
    with faults.logging(workspace.paths.state):
        if is_a_start:
            guards.at_start(client, event, workspace)
        settle_open(workspace.context, ended, recorded_ending, is_last_turn=event.ends_session)


def _reminder(client: Client, event: Event, workspace: Workspace) -> str:
    """Before a call, the rules that hold it. After it, the memories that are due."""
    settings = last_valid(workspace.paths)
    try:
        theirs = workspace.for_audience(client.addressed(event).audience)
        talk = Conversation(theirs.opener, Instance(event.session, helper=event.helper))
        deed = client.deed(event, workspace.home)
        if event.moment is Moment.AFTER_CALL:
            return talk.cue(deed) if settings.gives_cues and client.adds_to_result(event) else ""
        if deed.tool in client.helper_tools:
            talk.delegate(deed.text)
        elif settings.holds_calls and event.session:
            return talk.hold(deed)
    except Exception as error:  # noqa: BLE001 - a guard may still have to deny the call
        faults.log(workspace.paths.state, f"no memory was given at a call: {error}")
    return ""


def _wake_text(client: Client, event: Event, start: Start, workspace: Workspace) -> str:
    from capsulekit.runner.heartbeat import has_read_its_wake

    instance = client.instance(event)._replace(
        most_bytes=client.most_bytes,
        program=_hidden_program(),
        instructions=tuple(client.instructions(client.started_in(event) or workspace.home).values()),
    )
    state = workspace.paths.state
    try:
        woken = Conversation(workspace.opener, instance).start(start)
    except Exception as error:  # noqa: BLE001 - the agent still gets what it had last time
        faults.log(state, f"wake failed: {error}")
        return _last_text(workspace, str(error))
    for warning in woken.warnings:
        faults.log(state, warning)
    is_new = start in (Start.NEW, Start.NEW_OR_CLEARED)
    if is_new and "CAPSULE_LOOP" in os.environ:
        process = client.process() if client.reads_its_input_late else None
        return "" if has_read_its_wake(workspace.context, process and process.pid) else woken.text
    return woken.text + (_word_of_newer_hooks(client, workspace) if is_new else "")


def _word_of_newer_hooks(client: Client, workspace: Workspace) -> str:
    """It is short enough for the room between `most_bytes` and the client's own limit."""
    with suppress(BadInput):  # the client cannot read those settings either
        own = client.installed_hooks(workspace.home)
        if lacks_newer_hooks(client, own + client.installed_hooks(None)):
            return f"Tell the user: `capsule connect {client.name}{'' if own else ' --user'}` adds newer hooks.\n"
    return ""


def _hint(client: Client, event: Event, workspace: Workspace) -> str:
    """A prompt with nothing to search by opens neither the configuration nor the store, unless it is the first."""
    from capsulekit.text.prose import has_a_subject

    if has_a_subject(event.prompt) or mark_of_a_brief(workspace.paths.cache, event.session or "").is_file():
        start_no_blas_threads()
        try:
            return workspace.conversation(event.session).hint(event.prompt, is_kept=client.keeps_hints).text
        except Exception as error:  # noqa: BLE001 - the wake text may be in the same reply
            faults.log(workspace.paths.state, f"no hint was given: {error}")
    return ""


def _end_turn(client: Client, event: Event, workspace: Workspace) -> Answer:
    """Tells the user what was kept, or instructs the summariser where the client allows that."""
    talk = Conversation(workspace.opener, client.instance(event))
    is_compacting, reports = event.moment is Moment.COMPACTION, []
    with faults.logging(workspace.paths.state):
        reports = talk.add_transcript(event.unwritten).reports
    if is_compacting and client.instructs_summariser:
        return Answer(for_summariser=talk.for_summariser())
    return Answer(for_user="\n".join(f"capsule: {report}" for report in reports))


def _hidden_program() -> str | None:
    """The hook is run by its full path, and the agent's shell may not find the command by name."""
    script = Path(sys.executable).with_name("capsule")
    is_found = any(Path(folder, script.name).is_file() for folder in os.get_exec_path())
    return str(script) if script.is_file() and not is_found else None


def _last_text(workspace: Workspace, cause: str) -> str:
    paths, agents = workspace.paths, (workspace.agents()[0], last_valid(workspace.paths).first_agent)
    files = [paths.generated(name, *agents) for name in (CAPSULE_FILE, HANDOFF_FILE)]
    old = "".join(file.read_text("utf-8", errors="replace").partition("\n")[2] for file in files if file.is_file())
    short_cause = one_line(cause, 300).encode()[:_MOST_CAUSE_BYTES].decode(errors="ignore")
    head = f"# capsule wake: FAILED. {short_cause}"
    if not old:
        return f"{head}\n"
    if size(old) > _MOST_OLD_BYTES:
        return f"{head} The last good text is in {files[0]} and {files[1].name} beside it.\n"
    return f"{head} What follows is from the last good wake, and may be stale.\n{old}"
