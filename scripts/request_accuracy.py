#!/usr/bin/env python3
"""Holds the requests that tokenroof rebuilds from a trace against llama-server's own figures.

It sends overlapping requests, a prompt that is cached in part and one that is cached whole, and
replies that end by themselves or at a stop word. It fails if a count differs, and prints how far
the times do.
"""

import argparse
import csv
import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

STORY = "The old ferry crossed the lake twice a day, and its captain knew every passenger. "
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
# Each round has requests that overlap: the delay before each, its prompt and its most tokens.
ROUNDS = [
    [
        (0.0, "Count on: " + "one, two, three, " * 4, 47),
        (0.1, STORY * 3, 32),
        (0.2, "A recipe for bread:", 24),
        (0.3, CHAT.format("Say hello."), 40),
    ],
    [(0.0, STORY * 3 + "One morning", 24), (0.1, "Notes. " + STORY * 9, 16)],
    [(0.0, STORY * 3 + "One morning", 9), (0.0, "Again: " + "one, two, three, " * 4 + "one,", 48)],
    [(0.0, CHAT.format("What is 2 + 2?"), 40), (0.0, "Yes or no?", 1)],
]
COUNTS = {
    "prompt_tokens": "prompt_n",
    "cached_tokens": "cache_n",
    "generated_tokens": "delivered",
    "drafted_tokens": "draft_n",
    "accepted_tokens": "draft_n_accepted",
}
# llama.cpp leaves these out where they are 0, and old builds lack `cache_n`.
ZERO_IF_ABSENT = {"draft_n": 0, "draft_n_accepted": 0}


def complete(address: str, delay: float, prompt: str, tokens: int) -> Any:
    time.sleep(delay)
    body = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "return_tokens": True}
    # So that some replies end in the middle of a draft.
    body["stop"] = ["one, two", "vvv"] if tokens % 8 == 0 else []
    with urllib.request.urlopen(f"{address}/completion", json.dumps(body).encode()) as answer:
        return json.load(answer) | {"ended": time.monotonic()}


def serve(tokenroof: str, trace: Path, command: list[str]) -> list[Any]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    words = [tokenroof, "trace", "--no-speeds", "-o", str(trace), "--", *command]
    with subprocess.Popen([*words, "--port", str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    urllib.request.urlopen(f"{address}/health").close()
                    break
                except OSError:
                    time.sleep(0.1)
            with ThreadPoolExecutor(8) as clients:
                return [
                    reply
                    for requests in ROUNDS
                    for reply in clients.map(lambda it: complete(address, *it), requests)
                ]
        finally:
            server.send_signal(signal.SIGINT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenroof")
    parser.add_argument("--keep", type=Path, metavar="TRACE", help="keep the trace in this file")
    parser.add_argument("command", nargs="+", help="llama-server and its flags, after --")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trace = given.keep or Path(folder, "server.trace")
        replies = serve(given.tokenroof, trace, given.command)
        export = [given.tokenroof, "export", str(trace), "--table", "requests"]
        rows = list(csv.DictReader(subprocess.check_output(export, text=True).splitlines()))

    replies.sort(key=lambda reply: (reply["id_slot"], reply["ended"]))
    rows.sort(key=lambda row: (int(row["sequence"]), int(row["time_ns"])))
    wrong, first_errors, whole_errors = 0, [], []
    for reply, row in zip(replies, rows, strict=True):
        # Old builds count all of a last draft in `predicted_n`, however little of it they deliver.
        own = ZERO_IF_ABSENT | reply["timings"] | {"delivered": len(reply["tokens"])}
        for column, key in COUNTS.items():
            if key in own and int(row[column]) != own[key]:
                wrong += 1
                print(f"request {row['request']}: {column} is {row[column]}, not {own[key]}")
        whole_ms = own["prompt_ms"] + own["predicted_ms"]
        first_errors.append(abs(int(row["first_token_ns"]) / 1e6 / own["prompt_ms"] - 1))
        whole_errors.append(abs(int(row["duration_ns"]) / 1e6 / whole_ms - 1))
    drafted = sum(int(row["drafted_tokens"]) for row in rows)
    print(
        f"{len(rows)} requests, {drafted} drafted tokens, {wrong} wrong counts; "
        f"the times are off by at most {max(first_errors):.1%} to the first token "
        f"and {max(whole_errors):.1%} in all"
    )
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
