"""Claim, act, record: running a callable at most once."""

import time
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from inspect import isasyncgenfunction, isawaitable, iscoroutinefunction, isgeneratorfunction
from typing import Any, NamedTuple, TypedDict

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, NotStarted, StoreError
from capsulekit.ledger import transitions
from capsulekit.ledger.keys import key_named
from capsulekit.ledger.listing import Action, settling
from capsulekit.store import actions
from capsulekit.store.actions import ActionRow
from capsulekit.system.clock import Duration, seconds
from capsulekit.system.owners import Presence

RECORDING_SECONDS = 20

Check = Callable[[], bool | Awaitable[bool | None] | None]


@dataclass(frozen=True)
class Outcome:
    key: str
    state: str
    ran: bool
    result: str

    def __await__(self) -> Generator[Any, None, "Outcome"]:
        """A repeat never calls `lambda: send()`, so cannot know that it is async; `await` must work all the same."""
        yield from ()
        return self


class OnceOptions(TypedDict, total=False):
    check: Check | None  # settles doubt: True if the action happened, False if not, None if it cannot tell
    retry: bool  # run it even if an earlier try is in doubt
    every: Duration | None  # a done key may run again after this long
    lease: Duration  # in doubt if it is not over by then


class Policy(NamedTuple):
    check: Check | None
    retry: bool
    every: float | None
    lease: float

    @classmethod
    def of(
        cls, check: Check | None = None, retry: bool = False, every: Duration | None = None, lease: Duration = "1h"
    ) -> "Policy":
        return cls(check, retry, None if every is None else seconds(every), seconds(lease))


class Attempt:
    """The right to run an action now, or (as `earlier`) the record that it was done."""

    def __init__(self, context: Context, presence: Presence, row: ActionRow) -> None:
        self._context, self._key = context, row.key
        self.presence = presence
        self.earlier = row if row.state == "done" else None

    def repeat(self) -> Outcome:
        return Outcome(self._key, "done", False, self.earlier.detail if self.earlier else "")

    def give_up(self, why: str) -> None:
        """For an action that has certainly not begun."""
        transitions.let_go(self._context, self._key, self.presence.owner.token, "released", why)

    def succeed(self, value: object) -> Outcome:
        """Outlasts a short outage of the store, since giving up would put a finished action in doubt."""
        result, deadline = "" if value is None else str(value), time.monotonic() + RECORDING_SECONDS
        while True:
            try:
                self._context.db.follow_file()
                is_on_record = actions.find(self._context.db, self._key)  # the action itself may have deleted the store
                token = self.presence.owner.token if is_on_record else None
                row = transitions.done(self._context, self._key, result, token)
                return Outcome(self._key, row.state, True, row.detail)
            except StoreError as error:
                if time.monotonic() > deadline:
                    finish = settling(self._context.command, "done", Action(self._key, "running", "", "", "", token))
                    raise StoreError(
                        f"{self._key} has run, but that is not recorded: {error} Then run `{finish}`."
                    ) from None
                time.sleep(0.2)


def once(context: Context, key: str, action: Callable[[], object], policy: Policy) -> Outcome | Awaitable[Outcome]:
    if not callable(action) or isgeneratorfunction(action) or isasyncgenfunction(action):
        raise BadInput("`once` needs a function that acts when it is called: once(key, lambda: send(reply)).")
    key = key_named(context, key)
    if iscoroutinefunction(action) or iscoroutinefunction(policy.check):
        return _once_async(context, key, action, policy)
    settle_doubt(context, key, policy)
    with ExitStack() as stack:
        attempt = stack.enter_context(attempting(context, key, policy))
        if attempt.earlier:
            return attempt.repeat()
        value = action()
        return _finish(stack.pop_all(), attempt, value) if isawaitable(value) else attempt.succeed(value)


def settle_doubt(context: Context, key: str, policy: Policy) -> None:
    if (policy.check or policy.retry) and (token := transitions.abandoned(context, key)):
        _settle(context, key, token, policy, policy.check() if policy.check else None)


@contextmanager
def attempting(context: Context, key: str, policy: Policy) -> Iterator[Attempt]:
    """Claims the key. Whatever is raised inside leaves it in doubt, but for `NotStarted`."""
    with Presence(context.paths.state) as presence:
        token = presence.owner.token
        row = transitions.claim(context, key, presence.owner, policy.lease, policy.every)
        if row.token != token and row.state != "done":
            raise transitions.refusal(context, row)
        attempt = Attempt(context, presence, row)
        try:
            yield attempt
        except BaseException as error:
            if isinstance(error, NotStarted) and error.key is None:  # else it is that of a step inside this action
                error.key = key
                attempt.give_up(str(error))
                raise
            why = f"it ended with {type(error).__name__}: {error}".rstrip(": ")
            with suppress(StoreError) if isinstance(error, StoreError) else nullcontext():  # the first says more
                transitions.let_go(context, key, token, "in_doubt", why)
            raise


async def _once_async(context: Context, key: str, action: Callable[[], object], policy: Policy) -> Outcome:
    if (policy.check or policy.retry) and (token := transitions.abandoned(context, key)):
        _settle(context, key, token, policy, await _awaited(policy.check() if policy.check else None))
    with attempting(context, key, policy) as attempt:
        return attempt.repeat() if attempt.earlier else attempt.succeed(await _awaited(action()))


async def _finish(claim: ExitStack, attempt: Attempt, value: Awaitable[object]) -> Outcome:
    with claim:
        return attempt.succeed(await value)


async def _awaited(value: object) -> object:
    return await value if isawaitable(value) else value


def _settle(context: Context, key: str, token: str, policy: Policy, happened: object) -> None:
    if not isinstance(happened, bool | None):  # an exit status of 0 must not pass for False
        raise BadInput(
            f"the check returned a {type(happened).__name__}, so {key} stays in doubt. Return True if the action "
            "happened, False if not, or None if unknown; write an async check with `async def`."
        )
    if happened:
        transitions.let_go(context, key, token, "done", "the check found that it had happened")
    elif happened is not None:
        transitions.let_go(context, key, token, "released", "the check found that it had not happened")
    elif policy.retry and not policy.check:
        transitions.let_go(context, key, token, "released", "it is safe to retry")
