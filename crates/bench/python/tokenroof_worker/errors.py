"""Turns exceptions into one line that names the cause and the next step."""

import errno
import re
import traceback
from collections.abc import Collection

NO_MEMORY = re.compile(r"out of memory|can't allocate memory|allocation failed", re.IGNORECASE)
NO_KERNEL = re.compile(
    r"not (currently |yet )?(implemented|supported)|unsupported|does(n't| not) support",
    re.IGNORECASE,
)
ON_HOST = re.compile(r"not yet supported on HPU")
LONGEST_CAUSE = 300


class Refusal(Exception):
    """Its message is written for the user."""


class Spoiled(Refusal):
    """Nothing more can be measured in this process."""


def summary(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # A compiler's error often has a heading above the cause.
    cause = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1])
    return f"{type(error).__name__}: {cause[:LONGEST_CAUSE]}".rstrip(":. ")


def explain(error: BaseException, user_files: Collection[str]) -> str:
    if isinstance(error, Refusal):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{at.filename}:{at.lineno}: " for at in frames if at.filename in user_files]
    cause = "".join(places[-1:]) + summary(error)
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or NO_MEMORY.search(cause)
    ):
        return f"out of memory ({cause}); free the device, or choose a smaller shape with --set"
    if ON_HOST.search(cause):
        return (
            f"Gaudi would run this on the host ({cause}); "
            "update habana_frameworks, or allow that with an empty PT_HPU_PLACE_ON_CPU"
        )
    if isinstance(error, NotImplementedError) or NO_KERNEL.search(cause):
        return (
            f"not supported on this device ({cause}); "
            "choose another type, as with --set dtype=float32, or update PyTorch"
        )
    return f"{cause}; --show-worker prints the traceback"
