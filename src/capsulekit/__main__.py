"""The `capsule` command."""

import atexit
import gc
import os
import sys


def main() -> None:
    gc.set_threshold(50_000)  # with the next line, this spares a short command a tenth of its time
    atexit.register(gc.freeze)
    _open_closed_streams()
    options, words = _split(sys.argv[1:])
    if words[:1] == ["hook"] and not {"-h", "--help"} & set(words):
        from capsulekit.hooks.entry import run  # it runs at every turn, so it loads no CLI framework

        atexit.register(os._exit, 0)  # after all other clean-up; taking Python apart would add a twentieth to its time
        run(next((word for word in words[1:] if not word.startswith("-")), ""), **options)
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


def _split(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """The options that a hook takes, and the other words."""
    options, others, words = {}, [], iter(arguments)
    for word in words:
        name, has_value, value = word.partition("=")
        if name in ("--home", "--agent", "--scope"):
            options[name.removeprefix("--")] = value if has_value else next(words, "")
        else:
            others.append(word)
    return options, others


if __name__ == "__main__":
    main()
