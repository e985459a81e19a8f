"""These tests run against an installed wheel, with the tools that scripts/test names."""

import os
import subprocess
from pathlib import Path

import pytest

import tokenroof

ROOT = Path(__file__).parents[2]
PROMPT = "Once upon a time"


def llama(program):
    return Path(os.environ["TOKENROOF_TEST_LLAMA"], program)


def run(*words, status=0, **options):
    done = subprocess.run(
        words, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == status, done.stderr
    return done


def write_model(path, *options):
    script = ROOT / "crates/cli/tests/llama/tiny_model.py"
    run(os.environ["TOKENROOF_TEST_PYTHON"], script, path, *options)
    return path


def record(path, model, *options, seed=1):
    generate = ["-t", "1", "-c", "512", "-n", "120", "--seed", str(seed), "-no-cnv", "--ignore-eos"]
    command = [llama("llama-completion"), "-m", model, *generate, "-p", PROMPT]
    run("tokenroof", "trace", "--no-speeds", "-o", path, *options, "--", *command)
    return tokenroof.open(path)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "moe.gguf")


@pytest.fixture(scope="session")
def trace(model):
    return record(model.with_name("run.trace"), model)


@pytest.fixture(scope="session")
def full_trace(model):
    return record(
        model.with_name("full.trace"), model, "--record-tokens", "--record-router-weights"
    )
