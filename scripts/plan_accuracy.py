#!/usr/bin/env python3
"""Holds the speeds that `plan` predicts from headers against llama-bench, on this machine's CPU.

The files take turns, and each turn makes a new plan of them all, since a shared machine's speed
swings. It prints medians as a Markdown table.
"""

import argparse
import json
import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

PLAN = ["--gpu", "none", "--kv-type", "f16", "--format", "json"]
TESTS = {
    "tokens_per_second_when_empty": ["-p", "0", "-n", "128"],
    "prompt_tokens_per_second": ["-p", "512", "-n", "0", "--no-warmup"],
}


def output(*words: str) -> Any:
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenroof")
    parser.add_argument("llama_bench")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()

    predicted: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    measured: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(given.rounds):
        for file in given.files:
            rows = output(given.tokenroof, "plan", *given.files, *PLAN)["rows"]
            for key, flags in TESTS.items():
                command = [given.llama_bench, "-m", file, "-ngl", "0", "-r", "1", "-o", "json"]
                for row in rows:
                    name = Path(row["file"]).name
                    predicted[name, key].append(row["prediction"][key]["expected"])
                measured[file, key].append(output(*command, *flags)[0]["avg_ts"])

    print("| File | Generation | Predicted | Error | Prompt | Predicted | Error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for file in given.files:
        cells = [Path(file).stem]
        for key in TESTS:
            ours, theirs = median(predicted[Path(file).name, key]), measured[file, key]
            spread = f"{median(theirs):.1f} ({min(theirs):.0f} to {max(theirs):.0f})"
            cells += [spread, f"{ours:.1f}", f"{100 * (ours / median(theirs) - 1):+.0f} %"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
