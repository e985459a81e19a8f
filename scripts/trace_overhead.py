#!/usr/bin/env python3
"""Measures what tracing costs llama-bench, with a 95 % interval.

A round starts one traced and one untraced llama-bench. They take turns of a few tokens, the other
being stopped, so that a drift in the machine's speed slows both alike. The times are llama-bench's
own, of the tokens that no stop interrupted: stopping a traced process wakes the launcher, which is
no cost of tracing. All the launcher's CPU time is added to the traced side, as if it held up every
thread. Rounds use new processes. Which starts first matters, so the independent samples are pairs
of rounds, one in each order. The first figure leaves out disturbed tokens and turns, and so would
miss a rare cost. The second keeps them all, and is noisier.

One longer run then gives the trace's size and checks its tokens a second.
"""

import argparse
import contextlib
import csv
import io
import itertools
import json
import math
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

TOKENS_A_ROUND = 120
# Time for the launcher to catch up with loading and warm-up.
TURNS_TO_SETTLE = 3
FEWEST_TOKENS_A_TURN = 3
LONG_RUN_TOKENS = 128


class Contender:
    """A llama-bench that times each token, and runs only during its turns."""

    def __init__(self, launcher: list[str], bench: list[str], log: Path) -> None:
        # Repacked copies would lie in different memory, whose speed differs by more than the cost.
        options = ["-n", "1", "-r", str(TOKENS_A_ROUND), "--repack", "0"]
        telling_pid = ["sh", "-c", 'echo $$ >&2; exec "$@"', "sh"]
        self.log = log
        with log.open("wb") as messages:
            self.process = subprocess.Popen(
                launcher + telling_pid + bench + options + ["--progress", "-o", "json"],
                stdout=subprocess.PIPE,
                stderr=messages,
                # Or both threads may wake on one core.
                env=os.environ | {"OMP_PROC_BIND": "true"},
            )
        while not self.has_begun(token=2):
            time.sleep(0.02)
        self.bench_pid = int(log.read_bytes().split()[0])
        self.send(signal.SIGSTOP)

    def has_begun(self, token: int) -> bool:
        has_ended = self.process.poll() is not None
        has_begun = f"generation run {token}/".encode() in self.log.read_bytes()
        if has_ended and not has_begun:
            raise SystemExit(f"{self.process.args!r} ended early; run it alone to see why")
        return has_begun

    def send(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.bench_pid, number)

    def launcher_seconds(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9

    def token_seconds(self, turn_seconds: float) -> list[list[float]]:
        """Lets it finish, and gives the times in each whole turn."""
        self.send(signal.SIGCONT)
        turns: list[list[float]] = [[]]
        for nanoseconds in json.loads(self.process.communicate()[0])[0]["samples_ns"]:
            if nanoseconds > turn_seconds * 1e9:
                turns.append([])
            else:
                turns[-1].append(nanoseconds / 1e9)
        if statistics.median(map(len, turns)) < FEWEST_TOKENS_A_TURN:
            raise SystemExit("a turn holds too few tokens; raise --turn")
        return [turn or [turn_seconds] for turn in turns[1:-1]]

    def end(self) -> None:
        if self.process.poll() is None:
            self.send(signal.SIGKILL)
            self.process.communicate()


def run_round(
    launcher: list[str], bench: list[str], order: int, turn_seconds: float
) -> dict[str, float]:
    """Gives the probe's and the launcher's cost as fractions, and the untraced tokens a second."""
    with contextlib.ExitStack() as ending:
        folder = ending.enter_context(tempfile.TemporaryDirectory())
        contenders: list[Contender] = []
        for prefix in [[], launcher][::order]:
            contenders.append(Contender(prefix, bench, Path(folder, str(len(contenders)))))
            ending.callback(contenders[-1].end)
        traced = contenders[::order][1]
        launcher_seconds = []
        while not any(one.has_begun(TOKENS_A_ROUND - 10) for one in contenders):
            launcher_seconds.append(traced.launcher_seconds())
            for running, waiting in [contenders, contenders[::-1]]:
                # In this order no core falls idle, and so none is slow to wake.
                running.send(signal.SIGCONT)
                waiting.send(signal.SIGSTOP)
                time.sleep(turn_seconds)
        sides = [one.token_seconds(turn_seconds) for one in contenders[::-1]][::-order]
    shared = min(map(len, sides))
    means = [statistics.mean(itertools.chain(*turns[:shared])) for turns in sides]
    times = [[statistics.median(turn) for turn in turns] for turns in sides]
    # The fifth at either end are turns that something else disturbed.
    ratios = sorted(math.log(second / first) for first, second in zip(*times, strict=False))
    middle = ratios[len(ratios) // 5 : len(ratios) - len(ratios) // 5]
    counted = launcher_seconds[TURNS_TO_SETTLE:]
    if len(counted) < 2:
        raise SystemExit("a round holds too few turns; lower --turn")
    launcher_share = (counted[-1] - counted[0]) / ((len(counted) - 1) * turn_seconds)
    return {
        "probe": math.expm1(statistics.mean(middle)),
        "probe_untrimmed": means[1] / means[0] - 1,
        "launcher": launcher_share if launcher else 0,
        "speed": 1 / statistics.median(times[0]),
    }


def describe_cost(rounds: list[dict[str, float]], probe: str) -> str:
    each = [100 * (one[probe] + one["launcher"]) for one in rounds]
    costs = [statistics.mean(pair) for pair in zip(each[::2], each[1::2], strict=True)]
    freedom = len(costs) - 1
    # Student's t, within 2 % from four degrees of freedom on.
    quantile = 1.96 + 2.372 / freedom + 2.823 / freedom**2
    cost, margin = statistics.mean(costs), quantile * statistics.stdev(costs) / len(costs) ** 0.5
    launcher = 100 * statistics.mean(one["launcher"] for one in rounds)
    speed = statistics.median(one["speed"] for one in rounds)
    return (
        f"{cost:.2f} % (95 % interval {cost - margin:.2f} to {cost + margin:.2f}), "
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
    parser.add_argument("--turn", type=float, default=0.1, help="seconds, for about six tokens")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--ram", help="measure `tokenroof run` with this budget instead")
    instead.add_argument("--control", action="store_true", help="trace neither side")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        trace, log = Path(folder, "run.trace"), arguments.rounds or Path(folder, "rounds")
        bench = [arguments.llama_bench, "-m", arguments.model, "-p", "0"]
        launcher = [arguments.tokenroof, "trace", "--no-speeds", "-o", str(trace), "--"]
        if arguments.ram:
            launcher = [arguments.tokenroof, "run", "--ram", arguments.ram, "--"]
        if arguments.control:
            launcher = []
        rounds = json.loads(log.read_text()) if log.exists() else []
        deadline = time.monotonic() + arguments.seconds
        while time.monotonic() < deadline or len(rounds) < 10 or len(rounds) % 2:
            rounds.append(run_round(launcher, bench, 1 if len(rounds) % 2 else -1, arguments.turn))
            log.write_text(json.dumps(rounds))
        print("cost:", describe_cost(rounds, "probe"))
        print("with every outlier:", describe_cost(rounds, "probe_untrimmed"))
        if not (arguments.ram or arguments.control):
            print(describe_long_run(arguments.tokenroof, launcher + bench, trace))


if __name__ == "__main__":
    main()
