"""A command's errors and warnings, as Python's."""

import re
import sys
import warnings
from typing import Any


class Error(Exception):
    """The command failed. `data` is the result of a check or a gate that failed."""

    data: Any = None


class UsageError(Error, ValueError):
    """An option was wrong, or does not go with another."""


class TokenroofWarning(UserWarning):
    """The command has a doubt about an input or a figure."""


def warn(message: str) -> None:
    """Blames the first caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TokenroofWarning, stacklevel=level)


def usage_error(printed: str) -> UsageError:
    message = re.split(r"\n\n(?:Usage:|For more information)", printed.partition("error: ")[2])[0]
    return UsageError("\n".join(line.strip() for line in message.splitlines() if line))
