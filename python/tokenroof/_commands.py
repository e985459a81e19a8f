"""The commands that give JSON. Each runs in a process of its own, which Ctrl-C can end anywhere."""

import json
import shlex
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ._errors import Error, UsageError, usage_error, warn
from ._programs import own_command
from ._words import Option, Source, each, words

SECONDS_TO_END = 5


def inspect(model: Source, /, **options: Option) -> dict[str, Any]:
    """A model's parameters, sizes, KV cache and speed limit, from its header alone."""
    return dict(run("inspect", [model], options))


def plan(
    *inputs: Source, command: str | Sequence[Source] = (), **options: Option
) -> dict[str, Any]:
    """Settings and speeds for models or traces. The advice is written into `command`."""
    return dict(run("plan", inputs, {**options, "command": command}))


def report(*traces: Source, **options: Option) -> dict[str, Any]:
    """Where a traced run's time and bytes went."""
    return dict(run("report", traces, options))


def diff(a: Source, b: Source, /, **options: Option) -> dict[str, Any]:
    """Why one traced run is slower than another, or in what two models differ."""
    return dict(run("diff", [a, b], options))


def bench(*operators: str, **options: Option) -> Any:
    """A list of result lines, or with `model` or `trace` a dict. PyTorch is this Python's own."""
    return run("bench", operators, options)


def compare(*files: Source, **options: Option) -> dict[str, Any]:
    """Benchmark results side by side."""
    return dict(run("compare", files, options))


def run(name: str, operands: Iterable[Source], given: Mapping[str, Option]) -> Any:
    options = dict(given)
    if options.keys() & {"format", "help"}:
        raise UsageError(f"this returns the data of the JSON; for text, run `tokenroof {name}`")
    if name == "bench":
        options["python"] = options.get("python") or sys.executable
    command = options.pop("command", None) or ()
    tail = shlex.split(command) if isinstance(command, str) else each(command)
    arguments = [name, "--format=json", *words(operands, options), *(["--", *tail] if tail else [])]
    status, out, err = _finish([*own_command(), *arguments])

    lines = err.splitlines()
    for line in lines:
        if line.startswith("warning: "):
            warn(line.removeprefix("warning: "))
    if status == 2:
        raise usage_error(err)
    is_summed = (options.get("model") or options.get("trace")) and not options.get("list")
    data = None
    if out and status in (0, 1):
        in_lines = name == "bench" and not is_summed
        data = (
            [json.loads(line) for line in out.split("\n") if line] if in_lines else json.loads(out)
        )
    if status == 0:
        return data
    errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
    silent = "the check failed; the exception's `data` has the problems"
    ended = f"tokenroof {name} ended with status {status}: {err.strip()}"
    error = Error("\n".join(errors) or (silent if data else ended))
    error.data = data
    raise error


def _finish(command: list[str]) -> tuple[int, str, str]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            out, err = process.communicate()
        except BaseException:
            # Asked first, it ends its workers and leaves no half-written file.
            process.terminate()
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=SECONDS_TO_END)
            finally:
                process.kill()
            raise
    return process.returncode, out, err
