"""How slow work tells of its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # the step, how much of it is done, how much there is
