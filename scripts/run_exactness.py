#!/usr/bin/env python3
"""Checks that `tokenroof run` gives llama.cpp's own logits, bit for bit, out of its arena.

PROGRAM is crates/cli/tests/run/logits.cpp, compiled for a build whose back ends are in BACKENDS.
Each model runs with the largest of several budgets that it does not fit. Needs the gguf package.
"""

import argparse
import collections
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf

PROMPT_TOKENS = "70"


def budgets(model: Path) -> list[int]:
    sizes = {tensor.name: int(tensor.n_bytes) for tensor in gguf.GGUFReader(model).tensors}
    experts = sum(size for name, size in sizes.items() if name.endswith("exps.weight"))
    # Tables that are read by the row take no share of the budget.
    tables = ["per_layer_token_embd.weight"] + ["token_embd.weight"] * ("output.weight" in sizes)
    counted = sum(size for name, size in sizes.items() if name not in tables)
    return [counted - experts * tenths // 10 for tenths in [3, 4, 5, 6, 7, 8] if experts]


def check(tokenroof: str, program: str, backends: str, model: Path, output: Path) -> str:
    def logits(*launcher: str) -> tuple[bytes, str]:
        output.write_bytes(b"")
        command = [*launcher, program, str(model), backends, str(output), PROMPT_TOKENS, "0"]
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        return output.read_bytes(), ran.stderr

    if not budgets(model):
        return "has no experts"
    plain, _ = logits()
    if not plain:
        return "does not run without tokenroof"
    for ram in budgets(model):
        own, messages = logits(tokenroof, "run", "--ram", str(ram), "--no-speeds", "--")
        if own != plain:
            return "DIFFERS" if own else "GAVE NO LOGITS"
        if "with a budget of" in messages:
            return "DID NOT STREAM" if "through the page cache" in messages else "is identical"
    return "fits every budget, so its graph has no experts"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["tokenroof", "program", "backends"]:
        parser.add_argument(name)
    parser.add_argument("models", nargs="+", type=Path)
    given = parser.parse_args()
    outcomes = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for model in given.models:
            output = Path(folder, "logits")
            outcome = check(given.tokenroof, given.program, given.backends, model, output)
            outcomes[outcome].append(model.stem)
    for outcome, models in outcomes.items():
        print(f"{outcome} ({len(models)}): {' '.join(models)}")
    sys.exit(any(outcome.isupper() for outcome in outcomes))


if __name__ == "__main__":
    main()
