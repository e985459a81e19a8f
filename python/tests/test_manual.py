"""Runs the commands of each guide and the examples of the Python page, and follows every link."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, llama, run, write_model

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """What stands for the reader's own, in each guide's first block."""
    folder = tmp_path_factory.mktemp("files")
    model = write_model(folder / "tiny-F32.gguf", "--width", "256")
    for kind in ["Q4_K_M", "Q8_0"]:
        run(llama("llama-quantize"), model, folder / f"tiny-{kind}.gguf", kind)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    return {
        "FILES": folder,
        "CHOSEN": folder / "tiny-Q4_K_M.gguf",
        "MODEL": model,
        "PORT": port,
        "RAM": "10MB",
        "OLD": Path(os.environ["TOKENROOF_TEST_LLAMA_PYTHON"]).parent,
        "NEW": llama(""),
        "DEVICE": "torch:cpu",
    }


def test_there_are_four_guides():
    assert len(GUIDES) == 4


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guides_commands_run(guide, settings, tmp_path):
    def ours(setting):
        return f"{setting[1]}='{settings[setting[1]]}'"

    script = re.sub(r"^([A-Z]+)=.*", ours, "".join(blocks(guide, "sh")), flags=re.M)
    environment = {
        **os.environ,
        "PATH": f"{os.environ['PATH']}:{llama('')}",
        "VIRTUAL_ENV": str(Path(os.environ["TOKENROOF_TEST_PYTHON"]).parents[1]),
    }
    shell = ["bash", "-euxo", "pipefail", "-c", f"trap 'jobs -p | xargs -r kill' EXIT\n{script}"]
    with open(tmp_path / "log", "w+", errors="replace") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        done = subprocess.run(shell, cwd=tmp_path, env=environment, timeout=600, **streams)
        log.seek(0)
        assert done.returncode == 0, log.read()[-4000:]


def test_the_python_pages_examples_run(full_trace, model, tmp_path):
    shutil.copy(full_trace, tmp_path / "run.trace")
    shutil.copy(model, tmp_path / "model.gguf")
    printed = run("python", "-c", "".join(blocks(ROOT / "docs/python.md", "python")), cwd=tmp_path)
    assert "'policy': 'LRU'" in printed.stdout


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    titles = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
