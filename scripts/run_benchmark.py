#!/usr/bin/env python3
"""Sets `run` against its baseline, against the machine's limit and against `plan`'s prediction.

With --percent, the budget is that share of the file and the baseline is `run --no-prefetch`.
Without it, `run` gets no flags and the baseline is plain llama.cpp with --no-repack. The two take
turns on three prompts, from a cold file, and must give the same text. Speeds are llama.cpp's own.
Nothing else should be using the model or the machine.
"""

import argparse
import json
import mmap
import os
import random
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

# Each plan is made from a trace of the first of a pair, and the second is run.
PROMPTS = [
    ("Explain how a refrigerator works, step by step.", "Why did the Roman republic end?"),
    (
        "Write a Python function that merges two sorted lists, and describe it.",
        "Show how to read a CSV file in Rust, with an example.",
    ),
    (
        "Write a letter to a friend about a journey by train.",
        "Write a story about a lighthouse keeper who finds a map.",
    ),
]
SETTINGS = "-c 1024 --temp 0.8 --seed 1 --ignore-eos -no-cnv --no-display-prompt"
# Large reads get the most from the disk and take the least from the cores.
READ_BYTES = 2 << 20
READERS = 2
BUFFER_BYTES = 64 << 20

Result = TypeVar("Result")


@dataclass
class Generated:
    text: bytes
    seconds: float
    first_token_seconds: float
    messages: str


def generate(command: list[str]) -> Generated:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.monotonic()
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        ) as process:
            assert process.stdout
            text = process.stdout.read(1)
            first_token_seconds = time.monotonic() - start
            text += process.stdout.read()
        log.seek(0)
        messages = log.read()
    if process.returncode:
        raise SystemExit(messages)
    # The prompt's figure comes first.
    milliseconds = re.findall(r"eval time.*?([\d.]+) ms per token", messages)[-1]
    return Generated(text.strip(), float(milliseconds) / 1000, first_token_seconds, messages)


def evict(model: Path) -> None:
    with model.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def touch_free_memory() -> None:
    """A virtual machine's host may take idle memory back, and is slow to return it. Whichever
    program came after a pause would pay for that."""
    free = re.findall(r"MemFree: *(\d+)", Path("/proc/meminfo").read_text())[0]
    pieces = []
    for _ in range(int(free) * 1024 * 19 // 20 // BUFFER_BYTES):
        try:
            pieces.append(huge_buffer())
        except OSError:
            break


def huge_buffer() -> mmap.mmap:
    buffer = mmap.mmap(-1, BUFFER_BYTES, mmap.MAP_PRIVATE)
    buffer.madvise(mmap.MADV_HUGEPAGE)
    buffer[:: mmap.PAGESIZE] = bytes(BUFFER_BYTES // mmap.PAGESIZE)
    return buffer


def while_reading(model: Path, work: Callable[[], Result]) -> tuple[Result, float]:
    """Gives the result, and the bytes a second that the disk read meanwhile."""
    done, counts = threading.Event(), []

    def read(buffer: memoryview) -> None:
        file, count = os.open(model, os.O_RDONLY | os.O_DIRECT), 0
        while not done.is_set():
            offset = random.randrange(model.stat().st_size // READ_BYTES) * READ_BYTES
            count += os.preadv(file, [buffer[count % BUFFER_BYTES :][:READ_BYTES]], offset)
        os.close(file)
        counts.append(count)

    buffers = [memoryview(huge_buffer()) for _ in range(READERS)]
    readers = [threading.Thread(target=read, args=[buffer]) for buffer in buffers]
    start = time.monotonic()
    for reader in readers:
        reader.start()
    try:
        result = work()
    finally:
        done.set()
    for reader in readers:
        reader.join()
    return result, sum(counts) / (time.monotonic() - start)


class Benchmark:
    def __init__(self, given: argparse.Namespace, trace: Path) -> None:
        self.given, self.trace = given, str(trace)
        self.model: Path = given.model
        size = self.model.stat().st_size
        self.ram = ["--ram", str(size * given.percent // 100)] if given.percent else []

    def llama(self, prompt: str, model: Path | None = None) -> list[str]:
        command = [self.given.llama_completion, "-m", str(model or self.model), *SETTINGS.split()]
        return [*command, "-n", self.given.tokens, "-t", self.given.threads, "-p", prompt]

    def ask(self, *arguments: str) -> Any:
        command = [self.given.tokenroof, *arguments, "--format", "json"]
        return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))

    def cold(self, command: list[str]) -> Generated:
        evict(self.model)
        if not self.ram:
            time.sleep(self.given.idle) if self.given.idle else touch_free_memory()
        return generate(command)

    def run(self, prompt: str, *options: str) -> Generated:
        launcher = [self.given.tokenroof, "run", *self.ram, *options, "--"]
        return self.cold([*launcher, *self.llama(prompt)])

    def baseline(self, prompt: str) -> Generated:
        if self.ram:
            return self.run(prompt, "--no-prefetch")
        return self.cold([*self.llama(prompt), "--no-repack"])

    def plan(self, prompt: str, *options: str) -> Any:
        """The prediction from a trace of this prompt."""
        if self.ram:
            generate([self.given.tokenroof, "trace", "-o", self.trace, "--", *self.llama(prompt)])
        else:
            self.run(prompt, "-o", self.trace)
        return self.ask("plan", self.trace, *self.ram, *options)["prediction"]

    def limit(self, prompt: str, missed_bytes: float) -> float:
        """A token's seconds, if the disk and the cores both worked until one of them was done."""
        resident = self.given.like or self.model
        token_bytes = [
            self.ask("inspect", str(model))["bytes_per_token"] for model in [self.model, resident]
        ]
        scale: float = token_bytes[0] / token_bytes[1]
        command = [*self.llama(prompt, resident), "--no-repack"]
        alone = generate(command).seconds * scale
        generated, rate = while_reading(self.model, lambda: generate(command))
        _, idle_rate = while_reading(self.model, lambda: time.sleep(2))
        computing, reading = generated.seconds * scale, missed_bytes / rate
        print(
            f"  the cores take {alone * 1000:.1f} ms alone and {computing * 1000:.1f} beside the",
            f"disk, which reads {idle_rate / 1e9:.2f} GB/s alone and {rate / 1e9:.2f} beside them",
        )
        if self.given.like:
            evict(resident)
        if reading > computing:
            return computing + (missed_bytes - computing * rate) / idle_rate
        return reading + (1 - reading / computing) * alone

    def round(self, traced: str, prompt: str) -> dict[str, float]:
        missed_bytes = self.plan(prompt, "--disk-speed", "1GB/s")["disk_bytes"]["expected"]
        baseline = self.baseline(prompt)
        predicted = self.plan(traced)["tokens_per_second"]["expected"]
        own = self.run(prompt)
        if own.text != baseline.text:
            raise SystemExit(f"the text differs: {own.text!r} against {baseline.text!r}")
        print(prompt, *own.messages.splitlines()[-3:], sep="\n  ")
        limit = self.limit(prompt, missed_bytes)
        if self.ram and generate([*self.llama(prompt), "--no-repack"]).text != own.text:
            raise SystemExit("the text differs from that of plain llama.cpp")
        return {
            "ms a token": own.seconds * 1000,
            "ms a token, baseline": baseline.seconds * 1000,
            "speed-up": baseline.seconds / own.seconds,
            "seconds to the first token": own.first_token_seconds,
            "seconds to the first token, baseline": baseline.first_token_seconds,
            "times sooner": baseline.first_token_seconds / own.first_token_seconds,
            "MB that the simulator misses": missed_bytes / 1e6,
            "per cent of the limit": 100 * limit / own.seconds,
            "plan's error in per cent": 100 * (predicted * own.seconds - 1),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenroof")
    parser.add_argument("llama_completion")
    parser.add_argument("model", type=Path)
    parser.add_argument("--percent", type=int)
    parser.add_argument(
        "--like", type=Path, help="a model of the same kind that fits memory, to time the cores on"
    )
    parser.add_argument(
        "--idle", type=float, help="seconds to wait before each run, in place of touching memory"
    )
    parser.add_argument("--rounds", type=int, default=len(PROMPTS))
    parser.add_argument("--tokens", default="200")
    parser.add_argument("--threads", default="2")
    given = parser.parse_args()
    if not given.percent and not given.like:
        parser.error("a model that does not fit needs --like")

    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(given, Path(folder, "run.trace"))
        rounds = [benchmark.round(*PROMPTS[turn % len(PROMPTS)]) for turn in range(given.rounds)]
    for name in rounds[0]:
        values = [figures[name] for figures in rounds]
        listed = ", ".join(f"{value:.1f}" for value in values)
        print(f"{name}: {statistics.median(values):.1f} ({listed})")


if __name__ == "__main__":
    main()
