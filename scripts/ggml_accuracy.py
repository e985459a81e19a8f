#!/usr/bin/env python3
"""Checks the figures of `bench --ggml` and the gates of `bench` and `diff` on real builds.

replay: the sum of a trace's operators alone, against their time in the run.
perf:   ten products against llama.cpp's test-backend-ops, with warm caches and one thread.
gates:  how often a second build is called slower, and whether the kernel of --type is named.
Nothing else should be using the machine.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

PROMPT = "The river ran past the old mill, and the miller counted his sacks of grain. " * 7
# The type and the tokens. Each weight has 4096 rows of 14336.
SHAPES = [
    *[(name, 1) for name in ["f16", "q4_0", "q8_0", "q2_K", "q4_K", "q6_K"]],
    *[(name, 8) for name in ["q4_0", "q5_K", "q6_K", "iq4_xs"]],
]


def run(*command: object, libraries: Path | None = None) -> subprocess.CompletedProcess[str]:
    variables = {**os.environ, "LD_LIBRARY_PATH": str(libraries)} if libraries else None
    words = [str(word) for word in command]
    return subprocess.run(
        words, env=variables, input="", capture_output=True, text=True, check=False
    )


def trace(given: argparse.Namespace, build: Path, path: Path) -> Path:
    launcher = [given.tokenroof, "trace", "--no-speeds", "-o", path, "--"]
    command = [build / "llama-completion", "-m", given.model, "-p", PROMPT]
    settings = ["-n", "64", "-c", "1024", "-no-cnv", "--ignore-eos", "--seed", "1", "-t", "2"]
    run(*launcher, *command, *settings, libraries=build).check_returncode()
    return path


def show(name: str, errors: list[float]) -> None:
    listed = ", ".join(f"{error:+.1%}" for error in errors)
    print(f"{name}: {statistics.median(errors):+.1%} ({listed})", flush=True)


def replay(given: argparse.Namespace, folder: Path) -> None:
    errors: dict[str, list[float]] = {}
    for _ in range(given.rounds):
        path = trace(given, given.build, folder / "run.trace")
        options = ["--ggml", given.build, "--max-time", "0.5", "--format", "json"]
        replayed = run(given.tokenroof, "bench", "--trace", path, *options)
        replayed.check_returncode()
        for step in json.loads(replayed.stdout)["steps"]:
            traced, alone = step["traced(us)"], step["totals"][0]["replayed(us)"]
            errors.setdefault(step["step"], []).append(alone / traced - 1)
    for name, of_step in errors.items():
        show(name, of_step)


def perf(given: argparse.Namespace, _: Path) -> None:
    for name, tokens in SHAPES:
        pattern = f"type_a={name},type_b=f32,m=4096,n={tokens},k=14336,"
        peer = [given.build / "test-backend-ops", "perf", "-b", "CPU", "-o", "MUL_MAT"]
        settings = f"dtype={name} M={tokens} K=14336 N=4096 layout=plain cache=warm".split()
        own = [given.tokenroof, "bench", "mul_mat", *[f"--set={it}" for it in settings]]
        own += ["--ggml", given.build, "--threads", "1", "--max-time", "1", "--format", "json"]
        errors = []
        for _round in range(given.rounds):
            theirs = float(re.findall(r"([\d.]+) us/run", run(*peer, "-p", pattern).stdout)[0])
            errors.append(json.loads(run(*own).stdout)["targets"]["latency(us)"] / theirs - 1)
        show(f"{name} x {tokens}", errors)


def gates(given: argparse.Namespace, folder: Path) -> None:
    builds, gate = [given.build, given.second], ["--fail-slower", "0%"]
    product = ["mul_mat", "--set", f"dtype={given.type},q4_K", "--set", "layout=plain"]
    product += ["--set", "K=1024", "--set", "N=2048", "--set", "cache=warm"]
    options = ["--ggml", builds[0], "--ggml", builds[1], "--max-time", "1"]
    verdicts: dict[str, list[str]] = {"bench": [], "diff": []}
    for _ in range(given.rounds):
        verdicts["bench"].append(run(given.tokenroof, "bench", *product, *options, *gate).stderr)
        traces = [trace(given, it, folder / f"{at}.trace") for at, it in enumerate(builds)]
        verdicts["diff"].append(run(given.tokenroof, "diff", *traces, *gate).stderr)
    for command, messages in verdicts.items():
        fired = [re.findall(r"error: .* slower .*", text) for text in messages]
        named = sum(any(given.type.lower() in line.lower() for line in it) for it in fired)
        print(f"{command}: fired in {sum(map(bool, fired))}, and named {given.type} in {named}")
        print(*["; ".join(lines) for lines in fired if lines], sep="\n")


def main() -> None:
    checks = {"replay": replay, "perf": perf, "gates": gates}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("tokenroof")
    parser.add_argument("build", type=Path, help="a folder with llama.cpp's programs and libraries")
    parser.add_argument("--second", type=Path, help="another, for gates")
    parser.add_argument("--model")
    parser.add_argument("--type", default="q6_K")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checks[given.check](given, Path(folder))


if __name__ == "__main__":
    main()
