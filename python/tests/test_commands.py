import html
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from conftest import llama, run

import tokenroof

SMALL = {"set": {"batch_size": 4, "dim_size": [32, 64]}, "max_time": 0.01}


def printed(*words):
    return json.loads(run("tokenroof", *words, "--format=json").stdout)


def test_both_commands_are_installed(model):
    assert run("tokenroof", "--version").stdout == f"tokenroof {tokenroof.__version__}\n"
    assert run("llama-gguf-dump", model).stdout == run("tokenroof", "dump", model).stdout != ""
    run("tokenroof", "nonsense", status=2)
    run(sys.executable, "-m", "tokenroof", "dump", "absent", status=1)


def test_the_command_starts_as_a_binary_would(trace, tmp_path):
    shown = run(
        "tokenroof", "trace", "-o", tmp_path / "t", "--", "cat", "/proc/self/status", status=1
    )
    ignored = int(shown.stdout.split("SigIgn:")[1].split()[0], 16)
    assert not ignored >> signal.SIGPIPE - 1 & 1
    closed = 'tokenroof export "$0" --table steps --model unused -o "$1" >&- 2>&-'
    run("sh", "-c", closed, trace, tmp_path / "steps.csv")
    assert (tmp_path / "steps.csv").read_text().startswith("step,")


def test_each_function_gives_its_commands_json(model, trace, full_trace):
    ours = tokenroof.inspect(model, context="8k", kv_unified=True, swa_full=False, bandwidth=10)
    assert ours == printed("inspect", model, "-c8k", "--kv-unified", "--bandwidth=10")
    assert tokenroof.report(trace, from_=0) == printed("report", trace, "--from=0")
    assert tokenroof.diff(trace, full_trace) == printed("diff", trace, full_trace)
    plan = tokenroof.plan(
        model, gpu=["RTX 3060"], memory=8 * 10**9, memory_speed=10, command="ollama"
    )
    flags = ["--gpu=RTX 3060", "--memory=8GB", "--memory-speed=10", "--format=json"]
    assert plan == json.loads(run("tokenroof", "plan", model, *flags, "--", "ollama").stdout)


def test_results_go_from_bench_to_compare(tmp_path):
    file = tmp_path / "r.jsonl"
    results = tokenroof.bench("softmax", output=file, **SMALL)
    assert [result["arguments"]["dim_size"] for result in results] == [32, 64]
    assert results == [json.loads(line) for line in file.read_text().splitlines()]
    assert tokenroof.compare(file, file, names=["a", "b"]) == printed(
        "compare", file, file, "--names=a,b"
    )


def test_the_ggml_worker_starts_from_python_in_any_folder(tmp_path, monkeypatch):
    (tmp_path / "tokenroof.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    results = tokenroof.bench("softmax", ggml=llama(""), **SMALL)
    assert {result["check"]["status"] for result in results} == {"pass"}


def test_errors_are_exceptions_with_the_commands_message(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tokenroof.Error) as raised:
        tokenroof.inspect("--absent")
    assert f"error: {raised.value}\n" == run("tokenroof", "inspect", "./--absent", status=1).stderr
    with pytest.raises(
        tokenroof.UsageError, match=r"(?s)^unexpected argument '--contxt'.*'--context'$"
    ):
        tokenroof.inspect(model, contxt=1)
    Path("cut.gguf").write_bytes(model.read_bytes()[:-100])
    with pytest.raises(tokenroof.Error) as raised:
        tokenroof.inspect("cut.gguf", check=True, bandwidth=1)
    assert raised.value.data["problems"]


def test_a_page_shows_in_a_frame_of_its_own(trace):
    page = trace.page()
    start, _, rest = page._repr_html_().partition(' srcdoc="')
    assert "allow-same-origin" not in start
    assert html.unescape(rest.removesuffix('"></iframe>')) == page.html
    assert page.html.lower().startswith("<!doctype html>")


@pytest.mark.parametrize("call", [tokenroof.report, tokenroof.open])
def test_a_long_call_lets_threads_run_and_obeys_ctrl_c(call, tmp_path):
    os.mkfifo(tmp_path / "endless")
    writers = []

    def interrupt():
        # This returns only once the call is reading.
        writers.append(os.open(tmp_path / "endless", os.O_WRONLY))
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        call(tmp_path / "endless")
    signal.signal(signal.SIGINT, former)
    os.close(writers[0])
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)


def test_ctrl_c_ends_the_installed_command(tmp_path):
    os.mkfifo(tmp_path / "endless")
    process = subprocess.Popen(
        ["tokenroof", "report", tmp_path / "endless"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open(tmp_path / "endless", "wb"):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
