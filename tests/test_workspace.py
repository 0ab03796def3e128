import dataclasses
import inspect
import typing

import capsulekit


def types_in(hint):
    yield hint
    for argument in typing.get_args(hint):
        for each in argument if isinstance(argument, list) else [argument]:
            yield from types_in(each)


def test_every_type_that_a_method_takes_or_returns_resolves_and_is_exported():
    exported = [getattr(capsulekit, name) for name in capsulekit.__all__]
    methods = [each for name, each in inspect.getmembers(capsulekit.Workspace, inspect.isfunction) if name[0] != "_"]
    ours = set()
    for described in (*methods, capsulekit.init, capsulekit.open, *filter(dataclasses.is_dataclass, exported)):
        for hint in typing.get_type_hints(described).values():
            ours.update(each for each in types_in(hint) if getattr(each, "__module__", "").startswith("capsulekit"))
    assert capsulekit.Hit in ours
    assert [each for each in ours if each not in exported] == []
