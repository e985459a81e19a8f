#!/usr/bin/env python3
"""Sets `plan`'s predictions against real runs under `run`, and `run` against its baseline.

Three kinds of prompt are traced, and an unseen one of each kind is run at each budget. Each run is
set against the plan from all three traces, and from its own kind's alone. Speeds are llama.cpp's
own figures. The model's pages are evicted, so nothing else should be using the file.
"""

import argparse
import csv
import io
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

KINDS = ["an explanation", "code", "a story"]
TRACED_PROMPTS = [
    "Explain how a refrigerator works, step by step.",
    "Write a Python function that merges two sorted lists, and describe it.",
    "Write a letter to a friend about a journey by train.",
]
UNSEEN_PROMPTS = [
    "Why did the Roman republic end?",
    "Show how to read a CSV file in Rust, with an example.",
    "Write a story about a lighthouse keeper who finds a map.",
]
SETTINGS = "-c 1024 --temp 0.8 --seed 1 --ignore-eos -no-cnv"
PERCENTS = [40, 60, 80]

Prediction = dict[str, dict[str, float]]


@dataclass
class Generated:
    text: str
    tokens_a_second: float
    messages: str

    def disk_bytes(self) -> float:
        """For a token, as `run` counts them."""
        number, unit = re.findall(r"([\d.]+) (\w+) from disk a token", self.messages)[-1]
        return float(number) * 1000.0 ** ["B", "kB", "MB", "GB"].index(unit)


@dataclass
class Benchmark:
    tokenroof: str
    llama: list[str]
    model_bytes: int
    folder: Path

    def generate(self, prompt: str, *launcher: str) -> Generated:
        prefix = [self.tokenroof, *launcher, "--"] if launcher else []
        # A plain run gives the text to expect, and `run` loads without repacking.
        flags = [] if launcher else ["--no-repack"]
        ran = subprocess.run(
            [*prefix, *self.llama, *flags, "-p", prompt],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=True,
        )
        # The prompt's figure comes first.
        milliseconds = re.findall(r"eval time.*?([\d.]+) ms per token", ran.stderr)[-1]
        return Generated(ran.stdout.strip(), 1000 / float(milliseconds), ran.stderr)

    def ask(self, *arguments: str) -> str:
        return subprocess.check_output([self.tokenroof, *arguments], text=True)

    def ram(self, percent: int) -> list[str]:
        return ["--ram", str(self.model_bytes * percent // 100)]

    def predict(self, percent: int, *arguments: str) -> Prediction:
        plan = self.ask("plan", *arguments, *self.ram(percent), "--format", "json")
        prediction: Prediction = json.loads(plan)["prediction"]
        return prediction

    def run(self, prompt: str, text: str, percent: int, *options: str) -> Generated:
        generated = self.generate(prompt, "run", *self.ram(percent), *options)
        if generated.text != text:
            raise SystemExit(f"the text changed at {percent} % {' '.join(options)}")
        return generated

    def most_resident(self, percent: int, *options: str) -> float:
        """As a share of the budget. Looking at pages takes time, so this run is not timed."""
        trace = str(self.folder / "run.trace")
        launcher = ["run", *self.ram(percent), *options, "--no-speeds", "-o", trace]
        self.generate(UNSEEN_PROMPTS[0], *launcher)
        rows = csv.DictReader(io.StringIO(self.ask("export", trace, "--table", "steps")))
        resident = max(int(row["resident_bytes"]) for row in rows if row["phase"] == "generate")
        return resident / (self.model_bytes * percent / 100)


def listed(values: list[float]) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


def against(predicted: dict[str, float], measured: float, unit: float = 1) -> str:
    low, expected, high = (predicted[key] / unit for key in ["low", "expected", "high"])
    return f"{expected:.2f} ({low:.2f} to {high:.2f}), {predicted['expected'] / measured - 1:+.1%}"


def check_predictions(benchmark: Benchmark) -> None:
    traces: list[str] = []
    runs: dict[int, list[tuple[Prediction, Generated]]] = {percent: [] for percent in PERCENTS}
    # Tracing and running take turns, so that both see the machine's slow and fast spells.
    for traced, unseen in zip(TRACED_PROMPTS, UNSEEN_PROMPTS, strict=True):
        text = benchmark.generate(unseen).text
        traces.append(str(benchmark.folder / f"{len(traces)}.trace"))
        benchmark.generate(traced, "trace", "-o", traces[-1])
        for percent in PERCENTS:
            plan = benchmark.predict(percent, traces[-1])
            runs[percent].append((plan, benchmark.run(unseen, text, percent)))
    for percent, measured in runs.items():
        for kind, (own_kind, run) in zip(KINDS, measured, strict=True):
            disk, speed = run.disk_bytes(), run.tokens_a_second
            print(f"{percent} %, {kind}: {disk / 1e6:.2f} MB a token, {speed:.2f} tokens a second")
            all_three = benchmark.predict(percent, *traces)
            predictions = {"its kind": own_kind, "all three": all_three}
            for name, prediction in predictions.items():
                print(f"  from {name}: {against(prediction['disk_bytes'], disk, 1e6)};", end=" ")
                print(against(prediction["tokens_per_second"], speed))


def check_speed_up(benchmark: Benchmark) -> None:
    percent = PERCENTS[0]
    forms: dict[tuple[str, ...], list[Generated]] = {(): [], ("--no-prefetch",): []}
    for prompt in UNSEEN_PROMPTS:
        text = benchmark.generate(prompt).text
        for options, runs in forms.items():
            runs.append(benchmark.run(prompt, text, percent, *options))
    for options, runs in forms.items():
        print(" ".join(["run", *options]))
        print(f"  tokens a second: {listed([run.tokens_a_second for run in runs])}")
        print(f"  MB from disk a token: {listed([run.disk_bytes() / 1e6 for run in runs])}")
        print(f"  resident: at most {benchmark.most_resident(percent, *options):.1%} of the budget")
    pairs = zip(*forms.values(), strict=True)
    ratios = [ours.tokens_a_second / baseline.tokens_a_second for ours, baseline in pairs]
    print(f"speed-up at {percent} %: {listed(ratios)}")


def main() -> None:
    checks = {"predictions": check_predictions, "speed-up": check_speed_up}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("tokenroof")
    parser.add_argument("llama_completion")
    parser.add_argument("model", type=Path)
    parser.add_argument("--tokens", default="800")
    parser.add_argument("--threads", default="2")
    arguments = parser.parse_args()

    llama = [arguments.llama_completion, "-m", str(arguments.model), *SETTINGS.split()]
    llama += ["-n", arguments.tokens, "-t", arguments.threads]
    with tempfile.TemporaryDirectory() as folder:
        model_bytes = arguments.model.stat().st_size
        benchmark = Benchmark(arguments.tokenroof, llama, model_bytes, Path(folder))
        checks[arguments.check](benchmark)


if __name__ == "__main__":
    main()
