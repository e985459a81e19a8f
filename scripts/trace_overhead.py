#!/usr/bin/env python3
"""Measures what tracing costs llama-bench, with a 95 % interval.

A round starts one traced and one untraced llama-bench. They take turns of two tokens, the other
being stopped, so that a drift in the machine's speed slows both alike. The launcher is never
stopped and so disturbs both alike too; all its CPU time is then added to the traced side, as if it
held up every thread. Rounds use new processes. Which starts first matters, so the independent
samples are pairs of rounds, one in each order.

One longer run then gives the trace's size and checks its tokens a second.
"""

import argparse
import contextlib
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

TOKENS_A_TURN = 2
TURNS_A_ROUND = 60
# Loading and warm-up, and time for the launcher to catch up with them.
TURNS_TO_SETTLE = 12
LONG_RUN_TOKENS = 128


class Contender:
    """A llama-bench that runs only during its turns."""

    def __init__(self, launcher: list[str], bench: list[str]) -> None:
        # Repacked copies would lie in different memory, whose speed differs by more than the cost.
        options = ["-n", str(TOKENS_A_TURN), "-r", "1000000", "--progress", "--repack", "0"]
        telling_pid = ["sh", "-c", 'echo $$ >&2; exec "$@"', "sh"]
        self.process = subprocess.Popen(
            launcher + telling_pid + bench + options,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            # Or both threads may wake on one core.
            env=os.environ | {"OMP_PROC_BIND": "true"},
        )
        assert self.process.stderr
        self.lines = self.process.stderr
        self.bench_pid = int(self.lines.readline())

    def turn(self) -> float:
        """Runs until the next repetition begins, and gives the seconds that this took."""
        start = time.perf_counter()
        os.kill(self.bench_pid, signal.SIGCONT)
        if not any(b"generation run" in line for line in self.lines):
            raise SystemExit(f"{self.process.args!r} ended early; run it alone to see why")
        os.kill(self.bench_pid, signal.SIGSTOP)
        return time.perf_counter() - start

    def launcher_seconds(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9

    def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.bench_pid, signal.SIGKILL)
        self.process.communicate()


def run_round(launcher: list[str], bench: list[str], order: int) -> dict[str, float]:
    """Gives the probe's and the launcher's cost as fractions, and the untraced tokens a second."""
    with contextlib.ExitStack() as ending:
        contenders = []
        for prefix in [[], launcher][::order]:
            contenders.append(Contender(prefix, bench))
            ending.callback(contenders[-1].end)
            for _ in range(TURNS_TO_SETTLE):
                contenders[-1].turn()
        untraced, traced = contenders[::order]
        before = traced.launcher_seconds()
        turns = [(untraced.turn(), traced.turn()) for _ in range(TURNS_A_ROUND)]
        launcher_seconds = traced.launcher_seconds() - before
    # The fifth at either end are turns that something else disturbed.
    ratios = sorted(math.log(second / first) for first, second in turns)
    middle = ratios[TURNS_A_ROUND // 5 : -TURNS_A_ROUND // 5]
    turn_seconds = statistics.median(first for first, _ in turns)
    return {
        "probe": math.expm1(statistics.mean(middle)),
        "launcher": launcher_seconds / (TURNS_A_ROUND * turn_seconds),
        "speed": TOKENS_A_TURN / turn_seconds,
    }


def describe_cost(rounds: list[dict[str, float]]) -> str:
    each = [100 * (one["probe"] + one["launcher"]) for one in rounds]
    costs = [statistics.mean(pair) for pair in zip(each[::2], each[1::2], strict=True)]
    freedom = len(costs) - 1
    # Student's t, within 2 % from four degrees of freedom on.
    quantile = 1.96 + 2.372 / freedom + 2.823 / freedom**2
    cost, margin = statistics.mean(costs), quantile * statistics.stdev(costs) / len(costs) ** 0.5
    launcher = 100 * statistics.mean(one["launcher"] for one in rounds)
    speed = statistics.median(one["speed"] for one in rounds)
    return (
        f"cost: {cost:.2f} % (95 % interval {cost - margin:.2f} to {cost + margin:.2f}), "
        f"of which {launcher:.2f} the launcher; {len(each)} rounds at {speed:.1f} tokens a second"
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
    parser.add_argument("--ram", help="measure `tokenroof run` with this budget instead")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        trace, log = Path(folder, "run.trace"), arguments.rounds or Path(folder, "rounds")
        bench = [arguments.llama_bench, "-m", arguments.model, "-p", "0"]
        launcher = [arguments.tokenroof, "trace", "--no-speeds", "-o", str(trace), "--"]
        if arguments.ram:
            launcher = [arguments.tokenroof, "run", "--ram", arguments.ram, "--"]
        rounds = json.loads(log.read_text()) if log.exists() else []
        deadline = time.monotonic() + arguments.seconds
        while time.monotonic() < deadline or len(rounds) < 10 or len(rounds) % 2:
            rounds.append(run_round(launcher, bench, order=1 if len(rounds) % 2 else -1))
            log.write_text(json.dumps(rounds))
        print(describe_cost(rounds))
        if not arguments.ram:
            print(describe_long_run(arguments.tokenroof, launcher + bench, trace))


if __name__ == "__main__":
    main()
