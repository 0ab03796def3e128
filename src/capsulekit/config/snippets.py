"""Tables to paste into `capsule.toml`."""

from typing import Any

import tomlkit


def section_toml(**keys: object) -> str:
    return table_toml("[[section]]", **keys)


def table_toml(heading: str, **keys: object) -> str:
    return f"{heading}\n" + "".join(f"{key} = {_written(value)}\n" for key, value in keys.items())


def _written(value: Any) -> str:
    if isinstance(value, str) and "\n" in value:  # TOML drops the line break after the opening quotes
        return '"""\n' + tomlkit.string(value.strip("\n") + "\n", multiline=True).as_string()[3:]
    return str(tomlkit.item(value).as_string())
