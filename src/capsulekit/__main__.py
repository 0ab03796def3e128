"""The `capsule` command."""

import atexit
import gc
import os
import sys


def main() -> None:
    gc.set_threshold(50_000)  # with the next line, this spares a short command a tenth of its time
    atexit.register(gc.freeze)
    _open_closed_streams()
    arguments = sys.argv[1:]
    if _command_in(arguments) == "hook" and not {"-h", "--help"} & set(arguments):
        from capsulekit.hooks.entry import run  # it runs at every turn, so it loads no CLI framework

        run(arguments)
    elif arguments == ["wake"]:
        _wake()
    else:
        from capsulekit.cli.main import capsule

        capsule(prog_name="capsule")


def _open_closed_streams() -> None:
    """After `>&-`, Python has no such stream, and the next file that we open would take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))


def _wake() -> None:
    """The commonest call of all, spared the fifth of its time that importing click takes."""
    from capsulekit.cli.console import exiting_cleanly, say, warn
    from capsulekit.clients.caller import calling_session
    from capsulekit.internal_workspace import InternalWorkspace

    with exiting_cleanly(), InternalWorkspace.open(None, None) as opened:
        woken = opened.wake(session=calling_session(opened))
        for warning in woken.warnings:
            warn(warning)
        say(woken.text)


def _command_in(arguments: list[str]) -> str | None:
    words = iter(arguments)
    for word in words:
        if word in ("--home", "--agent"):
            next(words, None)
        elif not word.startswith("-"):
            return word
    return None


if __name__ == "__main__":
    main()
