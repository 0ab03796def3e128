import dataclasses
import inspect
import typing

import capsulekit
from capsulekit.workspace import NOT_PUBLIC


def types_in(hint):
    yield hint
    for argument in typing.get_args(hint):
        for each in argument if isinstance(argument, list) else [argument]:
            yield from types_in(each)


def test_every_type_that_a_public_method_takes_or_returns_resolves_and_is_exported():
    exported = [getattr(capsulekit, name) for name in capsulekit.__all__]
    members = dict(inspect.getmembers(capsulekit.Workspace, inspect.isfunction))
    assert members.keys() >= NOT_PUBLIC
    methods = [each for name, each in members.items() if name[0] != "_" and name not in NOT_PUBLIC]
    ours = set()
    for described in (*methods, capsulekit.init, capsulekit.open, *filter(dataclasses.is_dataclass, exported)):
        for hint in typing.get_type_hints(described).values():
            ours.update(each for each in types_in(hint) if getattr(each, "__module__", "").startswith("capsulekit"))
    assert capsulekit.Hit in ours
    assert [each for each in ours if each not in exported] == []
