"""`capsule connect` and `hook`."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import click

from capsulekit.cli.projects import take_in_personal_memory
from capsulekit.cli.shared import Verb, completing, find_or_borrow, find_workspace, given, report, scope_option, warn
from capsulekit.clients import connect as connecting
from capsulekit.clients import launcher
from capsulekit.clients.catalog import CLIENTS, client_named
from capsulekit.clients.client import Client
from capsulekit.config import user_data
from capsulekit.config.finding import Seeker, find_paths
from capsulekit.config.parsing import parse
from capsulekit.config.paths import CONFIG_FILE, URL_VARIABLE, starting_folder
from capsulekit.errors import BadInput, CapsuleError, ModelError, NoWorkspace, choose
from capsulekit.hooks.entry import run
from capsulekit.sources import approvals
from capsulekit.text.lines import count, one_line
from capsulekit.workspace import Workspace, start

_ANY_MCP_CLIENT = "mcp"
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@dataclass
class Connected:
    changed: list[str] = field(default_factory=list)  # files; in a dry run, those that would be
    sources: list[str] = field(default_factory=list)  # that need approval, and now have it
    server: dict[str, object] = field(default_factory=dict)
    to_approve: str = ""
    earlier_sessions: int = 0


class Connecting:
    """One run of the command: what it did, and the lines that say so."""

    def __init__(self, *, dry_run: bool) -> None:
        self.dry_run, self.result, self.lines = dry_run, Connected(), list[str]()

    def for_the_user(self, client: Client) -> None:
        self.change(partial(connecting.user_files, client))
        if self.dry_run:
            return
        launcher.install()
        user_data.set_connected(client.name, connected=True)
        self.lines.append(f"Every project now has a memory of its own, in {user_data.data_folder()}.")
        self.result.to_approve = client.to_approve_for_user
        try:
            workspace = find_workspace(Seeker.CLIENT)
        except NoWorkspace:  # this folder is excluded
            return
        with workspace:
            if workspace.paths.waiting:
                self.lines.append(f"{workspace.paths.waiting} is not obeyed until you run `capsule connect` here.")
            self.welcome(workspace)

    def for_a_project(self, client: Client | None, project: Path | None) -> None:
        with find_or_borrow(Seeker.PROGRAM) as found:
            if client:  # before anything is written, since its settings may be unreadable
                connecting.project_files(found, client, project or found.home)
            if found.paths.is_apart or (found.paths.is_personal and client):
                self.say("Started", "Would start", f"a workspace in {found.home}.")
                if not self.dry_run:
                    start(found.home, given("agent"))
            if self.dry_run:
                self.register(found, client, project)
                return
        with find_workspace(Seeker.PROGRAM) as workspace:
            self.register(workspace, client, project)
            self.lines += take_in_personal_memory(workspace)
            if client:
                launcher.install()
                self.result.to_approve = client.to_approve
                self.welcome(workspace)

    def register(self, workspace: Workspace, client: Client | None, project: Path | None) -> None:
        sections = approvals.needing_approval(workspace.paths, workspace.config)
        if not self.dry_run:
            workspace.approve()
        if client:
            self.change(partial(connecting.project_files, workspace, client, project or workspace.home))
        else:
            self.say("Approved", "Would approve", f"{workspace.paths.config}.")
            for name in user_data.connected_clients():  # its guards may be new to their hooks
                self.change(partial(connecting.user_files, client_named(name)), says_if_nothing=False)
        self.result.server = connecting.server_for_any_client(workspace)
        self.result.sources = [one_line(f"{each.title}: {approvals.code_of(each)}", 2000) for each in sections]
        for source in self.result.sources:
            self.say("Approved", "Would approve", f"to run: {source}")
        for table in workspace.config.tables_unlike(workspace.config.held_to(parse(""))):
            self.say("Approved", "Would approve", f"[{table}] as it stands.")
        if os.environ.get(URL_VARIABLE) and not workspace.config.store.url:
            warn(f"a client may hide {URL_VARIABLE} from its hooks and MCP servers. Put the URL in [store] url.")

    def remove(self, client: Client, project: Path | None) -> None:
        self.change(partial(client.new_files, project, None))
        if project is None and not self.dry_run:
            user_data.set_connected(client.name, connected=False)

    def withdraw(self) -> None:
        paths = find_paths(given("home"), seeker=Seeker.PROGRAM)
        if not self.dry_run:
            approvals.withdraw(paths)
        self.say("Withdrew", "Would withdraw", f"the approval of {paths.home / CONFIG_FILE}.")

    def change(self, plan: Callable[[], dict[Path, str]], *, says_if_nothing: bool = True) -> None:
        changed = list(plan()) if self.dry_run else connecting.write(plan)
        self.result.changed += map(str, changed)
        for path in changed:
            self.say("Changed", "Would change", f"{path}.")
        if says_if_nothing and not changed:
            self.lines.append("The settings need no change.")

    def welcome(self, workspace: Workspace) -> None:
        try:
            workspace.fetch_model()  # now, since a hook never downloads
        except ModelError as error:
            warn(f"hints will go by identifiers alone: {error}.")
        try:
            found = set(map(str, connecting.earlier_sessions(workspace.paths)))
            self.result.earlier_sessions = new = len(found - workspace.transcript_paths())
        except (CapsuleError, OSError) as error:
            warn(f"earlier sessions could not be counted: {error}")
            return
        stored = f", with {len(found) - new} stored already" if new < len(found) else ""
        which = "the rest" if stored else "them"
        take_in = f" To take {which} in, run `{workspace.command('ingest', '--earlier')}`." if new else ""
        self.lines.append(f"Found {count(len(found), 'earlier session')} of {workspace.home}{stored}.{take_in}")

    def say(self, done: str, if_dry: str, rest: str) -> None:
        self.lines.append(f"{if_dry if self.dry_run else done} {rest}")


@click.command(cls=Verb, example="capsule connect claude-code --user\ncapsule connect codex")
@click.argument("client", required=False, shell_complete=completing(CLIENTS))
@click.option("--user", is_flag=True, help="For all your projects at once. Nothing is written into any of them.")
@click.option("--remove", is_flag=True, help="Take our entries out again. With no CLIENT, withdraw the approval.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@click.option("--project", type=_FOLDER, help="Where the client runs. Default: the workspace.")
def connect(client: str | None, user: bool, remove: bool, dry_run: bool, project: Path | None) -> None:
    """Register hooks and the MCP server with a client.

    CLIENT is claude-code, codex, gemini, opencode, pi, openclaw or copilot. With `mcp`, it prints the server's entry
    for any other client. Without --user it writes the project's settings, and approves the project's capsule.toml with
    all in it that runs code, reads outside the project or sends text away. With no CLIENT it only approves.
    """
    name = client and choose("client", client, (*CLIENTS, _ANY_MCP_CLIENT))
    chosen, work = client_named(name) if name in CLIENTS else None, Connecting(dry_run=dry_run)
    if user and (project or not chosen):
        raise BadInput("--user needs a client and no --project, as in `capsule connect claude-code --user`.")
    if remove and not name:
        work.withdraw()
    elif remove and chosen:
        work.remove(chosen, None if user else project or _project_here())
    elif remove:
        work.lines.append("`connect mcp` changed no settings. Take its entry out of your client's settings yourself.")
    elif user and chosen:
        work.for_the_user(chosen)
    else:
        work.for_a_project(chosen, project)
    if name == _ANY_MCP_CLIENT and not remove:
        work.lines.append(json.dumps({"mcpServers": {"capsule": work.result.server}}, indent=2))
    report(work.result, "\n".join([*work.lines, work.result.to_approve]))


@click.command(cls=Verb, reports=False, example="capsule hook claude-code < payload.json")
@click.argument("client", shell_complete=completing(CLIENTS))
@scope_option
def hook(client: str, scope: str | None) -> None:
    """Answer one hook event from a client. `connect` registers this."""
    run(client, given("home"), given("agent"), scope)


def _project_here() -> Path:
    folder = starting_folder(given("home"))
    return next((each for each in (folder, *folder.parents) if (each / "capsule.toml").exists()), folder)
