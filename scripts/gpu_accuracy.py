#!/usr/bin/env python3
"""Checks what `trace` records of a GPU, unattended. Flags after -- go to llama.cpp.

text:   the text and the routing are the same with each timer as without one.
vulkan: operator times against GGML_VK_PERF_LOGGER's, in the same run.
cuda:   operator times against NVIDIA's nsys, in another run, with CUDA graphs on.
cost:   the slow-down of generation.
plan:   predicted speeds against llama-bench, and the constants that would fit them.
"""

import argparse
import csv
import io
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SCRIPTS = Path(__file__).parent
# As in `MUL_MAT_ID_MUL MUL_MAT_ID_VEC q4_K m=1024 n=8 k=512 n_expert=32: 12 x 11.4 us = 137 us`.
LOGGED = re.compile(r"^(.*): \d+ x \S+ us = (\S+) us", re.MULTILINE)
PRODUCT = re.compile(r"MUL_MAT(_ID)?(?:_VEC)? \w+ m=(\d+) n=\d+ k=(\d+)")
ATTENTION, OTHERS = "Flash attention", "Other operators"


def run(*command: object, **variables: str) -> subprocess.CompletedProcess[str]:
    words, variables = [str(word) for word in command], {**os.environ, **variables}
    return subprocess.run(
        words, env=variables, input="", capture_output=True, text=True, check=True
    )


def completion(given: argparse.Namespace) -> list[object]:
    program = [given.build / "llama-completion", "-m", given.model, "-p", "Hi", "-n", given.tokens]
    settings = ["-c", "256", "-no-cnv", "--ignore-eos", "--temp", "0", "--no-warmup"]
    return [*program, *settings, *given.flags]


def traced(given: argparse.Namespace, timer: str) -> list[object]:
    launcher = [given.tokenroof, "trace", "--no-speeds", "--gpu-timer", timer]
    return [*launcher, "-o", given.trace, "--", *completion(given)]


def table(given: argparse.Namespace, name: str) -> list[dict[str, str]]:
    exported = run(given.tokenroof, "export", given.trace, "--table", name).stdout
    return list(csv.DictReader(io.StringIO(exported)))


def gpu_rows(given: argparse.Namespace, skips_first: bool = True) -> list[dict[str, str]]:
    """The first step compiles kernels."""
    rows = table(given, "ops")
    rows = [row for row in rows if row["step"] != rows[0]["step"] or not skips_first]
    return [row for row in rows if row["duration_ns"] and row["backend"] not in ("CPU", "BLAS")]


def compare(ours: Counter[str], theirs: Counter[str]) -> None:
    for name, time_ns in [*theirs.most_common(), ("All", theirs.total())]:
        own = ours.total() if name == "All" else ours[name]
        print(f"{name:48} {time_ns / 1e6:10.1f} ms {own / time_ns - 1:+8.1%}")


def text(given: argparse.Namespace) -> None:
    plain, routings = run(*completion(given)).stdout.strip(), []
    for timer in ["off", "best", "segments"]:
        is_same = run(*traced(given, timer)).stdout.strip() == plain
        routings.append([row["expert_id"] for row in table(given, "experts")])
        print(f"{timer}: same text {is_same}, same routing {routings[-1] == routings[0]}")


def vulkan(given: argparse.Namespace) -> None:
    """The logger knows a product only by its shape, so components of one shape count together."""
    log = run(*traced(given, given.timer), GGML_VK_PERF_LOGGER="1").stderr
    parts = log.split("Vulkan Timings:")[1:]
    shapes: dict[str, tuple[bool, str, str]] = {}
    for row in table(given, "tensors"):
        if row["dim1"] not in ("", "0", "1"):
            shapes[row["component_type"]] = (
                row["dim2"] not in ("", "0", "1"),
                row["dim1"],
                row["dim0"],
            )
    shapes.setdefault("Output Projection", shapes["Token Embeddings"])
    del shapes["Token Embeddings"]

    def group(shape: tuple[bool, str, str] | None) -> str:
        return ", ".join(sorted(name for name in shapes if shapes[name] == shape)) or OTHERS

    ours: Counter[str] = Counter()
    for row in gpu_rows(given):
        shape = shapes.get(row["component_type"]) if "MUL_MAT" in row["op"] else None
        ours[ATTENTION if "FLASH" in row["op"] else group(shape)] += int(row["duration_ns"])
    theirs: Counter[str] = Counter()
    for name, microseconds in LOGGED.findall("".join(parts[len(parts) // given.tokens :])):
        found = PRODUCT.search(name)
        shape = (bool(found[1]), found[2], found[3]) if found else None
        theirs[ATTENTION if "FLASH" in name else group(shape)] += round(1e3 * float(microseconds))
    compare(ours, theirs)


def cuda(given: argparse.Namespace) -> None:
    """A segment includes the small operators after its product, so only attention stands apart."""
    profile = given.trace.with_suffix(".nsys-rep")
    options = ["--trace=cuda", "--cuda-graph-trace=node", "--force-overwrite=true", "-o", profile]
    run("nsys", "profile", *options, *completion(given))
    sums = run("nsys", "stats", "-q", "-r", "cuda_gpu_kern_sum", "-f", "csv", profile).stdout
    theirs: Counter[str] = Counter()
    for row in csv.DictReader(io.StringIO(sums[sums.index("Time (%)") :])):
        theirs[ATTENTION if "flash_attn" in row["Name"] else OTHERS] += int(row["Total Time (ns)"])
    run(*traced(given, "best"))
    ours: Counter[str] = Counter()
    for row in gpu_rows(given, skips_first=False):
        ours[ATTENTION if "FLASH" in row["op"] else OTHERS] += int(row["duration_ns"])
    compare(ours, theirs)


def cost(given: argparse.Namespace) -> None:
    script = [sys.executable, SCRIPTS / "trace_overhead.py", given.tokenroof]
    print(run(*script, given.build / "llama-bench", given.model, "--seconds", 120).stdout)


def plan(given: argparse.Namespace) -> None:
    planned = run(given.tokenroof, "plan", given.model, "--kv-type", "f16", "--format", "json")
    prediction = json.loads(planned.stdout)["prediction"]
    for key, flags in [
        ("tokens_per_second_when_empty", "-p 0 -n 128"),
        ("prompt_tokens_per_second", "-p 512 -n 0"),
    ]:
        bench = run(given.build / "llama-bench", "-m", given.model, "-o", "json", *flags.split())
        print(
            f"{key}: {json.loads(bench.stdout)[0]['avg_ts']:.1f}, and predicted {prediction[key]}"
        )
    run(*traced(given, "best"))
    steps = {row["step"] for row in table(given, "steps") if row["phase"] == "generate"}
    rows = [row for row in gpu_rows(given) if row["step"] in steps]
    sizes = [float(row["weight_bytes"] or 0) + float(row["kv_bytes"]) for row in rows]
    fit = statistics.linear_regression(sizes, [float(row["duration_ns"]) for row in rows])
    layers = len({row["layer_id"] for row in rows} - {"-1"}) * len(steps)
    a_layer = fit.intercept * len(rows) / layers / 1e3
    print(f"A token reads at {1 / fit.slope:.1f} GB/s, and each layer adds {a_layer:.0f} us")


def main() -> None:
    checks = {"text": text, "vulkan": vulkan, "cuda": cuda, "cost": cost, "plan": plan}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tokenroof")
    parser.add_argument("build", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument(
        "--only", choices=checks, action="append", help="by default, all that apply"
    )
    parser.add_argument("--timer", default="best", help="for the check on Vulkan")
    parser.add_argument("--tokens", type=int, default=200)
    given = parser.parse_intermixed_args()
    devices = run(given.build / "llama-completion", "--list-devices").stdout.lower()
    usual = [name for name in checks if name not in ("vulkan", "cuda") or name in devices]
    with tempfile.TemporaryDirectory() as folder:
        given.trace = Path(folder, "run.trace")
        for name in given.only or usual:
            print(f"== {name}", flush=True)
            checks[name](given)


if __name__ == "__main__":
    main()
