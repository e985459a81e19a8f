"""Measures what tracing costs llama-bench, with a 95 % interval.

A round starts one traced and one untraced llama-bench. They take turns of one short repetition,
the other being stopped, so that a drift in the machine's speed slows both alike. A turn is timed
by the clock on the wall and includes the launcher's work. Rounds use new processes and are the
independent samples. One longer run then gives the trace's size and checks its tokens a second.
"""

import argparse
import csv
import io
import json
import math
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

TOKENS_A_TURN = 12
TURNS_A_ROUND = 8
LONG_RUN_TOKENS = 128


class Contender:
    """A llama-bench, and its launcher if it has one, that runs only during its turns."""

    def __init__(self, command: list[str]) -> None:
        options = ["-n", str(TOKENS_A_TURN), "-r", "1000000", "--progress"]
        self.process = subprocess.Popen(
            command + options,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def turn(self) -> float:
        """Runs until the next repetition begins, and gives the seconds that this took."""
        assert self.process.stderr
        start = time.perf_counter()
        os.killpg(self.process.pid, signal.SIGCONT)
        if not any(b"generation run" in line for line in self.process.stderr):
            raise SystemExit(f"{self.process.args!r} ended early; run it alone to see why")
        os.killpg(self.process.pid, signal.SIGSTOP)
        return time.perf_counter() - start

    def end(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGTERM)
            os.killpg(self.process.pid, signal.SIGCONT)
        self.process.communicate()


def run_round(first: list[str], second: list[str]) -> tuple[float, float]:
    """Gives the seconds that each command took for the same tokens."""
    contenders: list[Contender] = []
    try:
        for command in first, second:
            contenders.append(Contender(command))
            # Loading and warm-up, and a turn in which the launcher catches up with them.
            for _ in range(3):
                contenders[-1].turn()
        turns = [[contender.turn() for contender in contenders] for _ in range(TURNS_A_ROUND)]
        return sum(turn[0] for turn in turns), sum(turn[1] for turn in turns)
    finally:
        for contender in contenders:
            contender.end()


def describe_cost(rounds: list[tuple[float, float]]) -> str:
    logs = [math.log(traced / untraced) for untraced, traced in rounds]
    freedom = len(logs) - 1
    # Student's t, within 2 % from four degrees of freedom on.
    quantile = 1.96 + 2.372 / freedom + 2.823 / freedom**2
    mean, margin = statistics.mean(logs), quantile * statistics.stdev(logs) / len(logs) ** 0.5
    cost, low, high = (100 * math.expm1(value) for value in (mean, mean - margin, mean + margin))
    speed = TOKENS_A_TURN * TURNS_A_ROUND / statistics.median(untraced for untraced, _ in rounds)
    return (
        f"cost: {cost:.2f} % (95 % interval {low:.2f} to {high:.2f}), "
        f"{len(logs)} rounds at {speed:.1f} tokens a second"
    )


def describe_long_run(tokenroof: str, traced: list[str], trace: Path) -> str:
    options = ["-n", str(LONG_RUN_TOKENS), "-r", "1", "-o", "json"]
    printed = subprocess.check_output(traced + options, stderr=subprocess.DEVNULL)
    own = json.loads(printed)[0]["avg_ts"]
    export = [tokenroof, "export", str(trace), "--table", "steps", "--format", "csv"]
    rows = csv.DictReader(io.StringIO(subprocess.check_output(export, text=True)))
    steps = [row for row in rows if row["phase"] == "generate"]
    seconds = sum(int(step["duration_ns"]) + int(step["overhead_ns"]) for step in steps) / 1e9
    return (
        f"size: {trace.stat().st_size / len(steps):.0f} bytes a token over {len(steps)} tokens\n"
        f"tokens a second: {len(steps) / seconds:.2f} in the trace, {own:.2f} by llama-bench"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenroof")
    parser.add_argument("llama_bench")
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=400, help="start rounds for this long")
    parser.add_argument("--rounds", type=Path, help="a file that gathers the rounds of many calls")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        trace, log = Path(folder, "run.trace"), arguments.rounds or Path(folder, "rounds")
        untraced = [arguments.llama_bench, "-m", arguments.model, "-p", "0"]
        traced = [arguments.tokenroof, "trace", "--no-speeds", "-o", str(trace), "--", *untraced]
        rounds = json.loads(log.read_text()) if log.exists() else []
        deadline = time.monotonic() + arguments.seconds
        while time.monotonic() < deadline or len(rounds) < 5:
            order = 1 if len(rounds) % 2 else -1
            rounds.append(run_round(*[untraced, traced][::order])[::order])
            log.write_text(json.dumps(rounds))
        print(describe_cost(rounds))
        print(describe_long_run(arguments.tokenroof, traced, trace))


if __name__ == "__main__":
    main()
