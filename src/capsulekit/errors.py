"""Every failure that we report on purpose. A message names the cause and the next move."""

from collections.abc import Iterable


class CapsuleError(Exception):
    """Something failed, and the message says what to do about it."""

    exit_status = 1


class BadInput(CapsuleError):
    """An argument or a file cannot be used as it is."""

    exit_status = 2


class NoWorkspace(BadInput):
    """There is no `capsule.toml`."""


class NoTranscript(BadInput):
    """A file is something other than a transcript."""


class StoreError(CapsuleError):
    """The store could not be read or written. Nothing was acknowledged."""


class LedgerIncomplete(StoreError):
    """The store in use lacks part of the ledger, so no action may run until `restore` has settled that."""


class SourceError(CapsuleError):
    """A source could not tell the state it watches."""


class ModelError(CapsuleError):
    """The embedding model or the chat model cannot be used."""


class BadReply(ModelError):
    """The chat model answered, but not in the form asked for."""


class ActionRefused(CapsuleError):
    """The ledger does not allow this step for `key`."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class ActionRunning(ActionRefused):
    """Someone else is doing it now."""

    exit_status = 75


class ActionInDoubt(ActionRefused):
    """It was started, and nobody knows whether it happened."""

    exit_status = 75


class ActionDone(ActionRefused):
    """It has happened, so it cannot be claimed or released."""


class StaleClaim(ActionRefused):
    """The key was released and claimed again since this token was given."""


class NotStarted(CapsuleError):
    """An action could not begin, so it has certainly not happened. Raised inside `once`, it releases the key."""

    exit_status = 127
    key: str | None = None  # the one that it has released


class AlreadyRunning(CapsuleError):
    """The agent has a runner."""


def unknown(what: str, given: str, valid: Iterable[str]) -> BadInput:
    """The error for a name that is not among the valid ones, pointing to the nearest."""
    from difflib import get_close_matches

    choices = list(valid)
    nearest = get_close_matches(given.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return BadInput(f"unknown {what} {given[:80]!r}.{hint} Valid: {', '.join(choices)}.")


def choose(what: str, given: str, valid: Iterable[str]) -> str:
    """The valid name that `given` spells, in any letter case."""
    choices = {choice.lower(): choice for choice in valid}
    if given.strip().lower() not in choices:
        raise unknown(what, given, choices.values())
    return choices[given.strip().lower()]


def check_options(given: Iterable[str], shape: type) -> None:
    """Python itself lets a misspelt keyword into `**options`."""
    if name := min(set(given) - shape.__annotations__.keys(), default=None):
        raise unknown("option", name, shape.__annotations__)


class BrokenRecord(Exception):
    """One line of a file cannot be read; the rest can."""
