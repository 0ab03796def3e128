"""What an address or a form asks for."""

import re
from collections.abc import Mapping
from typing import Any

from capsulekit.errors import BadInput

PAGE = 50

Query = Mapping[str, str]
Values = dict[str, Any]  # for a template


def number(query: Query, name: str) -> int:
    if not re.fullmatch(r"[0-9]{0,7}", given := query.get(name, "")):
        raise BadInput(f"{name} must be a whole number below ten million. Correct the address.")
    return int(given or 0)
