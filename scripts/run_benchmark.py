"""Sets `plan`'s predictions against real runs under `run`, and `run` against its baseline.

Two prompts are traced, and a third, which the plan has not seen, is run at each budget. Speeds are
llama.cpp's own figures. The model's pages are evicted, so nothing else should be using the file.
"""

import argparse
import csv
import io
import json
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

TRACED_PROMPTS = [
    "Explain how a refrigerator works, step by step.",
    "Write a Python function that merges two sorted lists, and describe it.",
]
UNSEEN_PROMPT = "Write a story about a lighthouse keeper who finds a map."
SETTINGS = "-c 512 --temp 0.8 --seed 1 --ignore-eos -no-cnv --no-repack"
PERCENTS = [40, 60, 80]


@dataclass
class Generated:
    text: str
    tokens_a_second: float


@dataclass
class Benchmark:
    tokenroof: str
    llama: list[str]
    model_bytes: int
    folder: Path

    def generate(self, launcher: list[str], prompt: str = UNSEEN_PROMPT) -> Generated:
        command = [self.tokenroof, *launcher, "--", *self.llama, "-p", prompt]
        ran = subprocess.run(
            command if launcher else [*self.llama, "-p", prompt],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=True,
        )
        # The prompt's figure comes first.
        milliseconds = re.findall(r"eval time.*?([\d.]+) ms per token", ran.stderr)[-1]
        return Generated(ran.stdout, 1000 / float(milliseconds))

    def ask(self, *arguments: str) -> str:
        return subprocess.check_output([self.tokenroof, *arguments], text=True)

    def ram(self, percent: int) -> list[str]:
        return ["--ram", str(self.model_bytes * percent // 100)]

    def trace(self) -> list[str]:
        traces = [str(self.folder / f"{number}.trace") for number in range(len(TRACED_PROMPTS))]
        for trace, prompt in zip(traces, TRACED_PROMPTS, strict=True):
            self.generate(["trace", "-o", trace], prompt)
        return traces

    def pages(self, percent: int, *options: str) -> tuple[float, float]:
        """A token's disk bytes, and the most that was resident as a share of the budget.

        Looking at pages takes time, so this run is not one of the timed ones.
        """
        trace = str(self.folder / "run.trace")
        self.generate(["run", *self.ram(percent), *options, "--no-speeds", "-o", trace])
        rows = csv.DictReader(io.StringIO(self.ask("export", trace, "--table", "steps")))
        steps = [row for row in rows if row["phase"] == "generate"]
        resident = max(int(step["resident_bytes"]) for step in steps)
        disk = statistics.mean(int(step["disk_bytes"]) for step in steps)
        return disk, resident / (self.model_bytes * percent / 100)

    def speed(self, text: str, percent: int, *options: str) -> float:
        generated = self.generate(["run", *self.ram(percent), *options])
        if generated.text != text:
            raise SystemExit(f"the text changed at {percent} % {' '.join(options)}")
        return generated.tokens_a_second


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def check_predictions(benchmark: Benchmark, text: str, rounds: int) -> None:
    traces = benchmark.trace()
    for percent in PERCENTS:
        plan = benchmark.ask("plan", *traces, *benchmark.ram(percent), "--format", "json")
        prediction = json.loads(plan)["prediction"]
        disk, resident = benchmark.pages(percent)
        speeds = [benchmark.speed(text, percent) for _ in range(rounds)]
        predicted_disk = prediction["disk_bytes"]["expected"]
        low, expected, high = map(prediction["tokens_per_second"].get, ["low", "expected", "high"])
        print(
            f"{percent} %: MB from disk a token {predicted_disk / 1e6:.2f} predicted, "
            f"{disk / 1e6:.2f} measured ({predicted_disk / disk - 1:+.1%}); "
            f"tokens a second {expected:.2f} ({low:.2f} to {high:.2f}) predicted, "
            f"{spread(speeds)} measured ({expected / statistics.median(speeds) - 1:+.1%}); "
            f"at most {resident:.1%} of the budget resident",
            flush=True,
        )


def check_speed_up(benchmark: Benchmark, text: str, rounds: int) -> None:
    percent = PERCENTS[0]
    pairs = [
        (benchmark.speed(text, percent), benchmark.speed(text, percent, "--no-prefetch"))
        for _ in range(rounds)
    ]
    for options, speeds in zip([[], ["--no-prefetch"]], zip(*pairs, strict=True), strict=True):
        disk, resident = benchmark.pages(percent, *options)
        print(
            f"{' '.join(['run', *options])}: {spread(list(speeds))} tokens a second, "
            f"{disk / 1e6:.1f} MB from disk a token, at most {resident:.1%} of the budget resident"
        )
    print(f"speed-up at {percent} %: {spread([ours / baseline for ours, baseline in pairs])}")


def main() -> None:
    checks = {"predictions": check_predictions, "speed-up": check_speed_up}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("tokenroof")
    parser.add_argument("llama_completion")
    parser.add_argument("model", type=Path)
    parser.add_argument("--tokens", default="200")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    llama = [arguments.llama_completion, "-m", str(arguments.model), *SETTINGS.split()]
    llama += ["-n", arguments.tokens, "-t", arguments.threads]
    with tempfile.TemporaryDirectory() as folder:
        model_bytes = arguments.model.stat().st_size
        benchmark = Benchmark(arguments.tokenroof, llama, model_bytes, Path(folder))
        checks[arguments.check](benchmark, benchmark.generate([]).text, arguments.rounds)


if __name__ == "__main__":
    main()
