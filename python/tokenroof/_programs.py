"""The two commands that the package installs."""

import os
import signal
import sys

from . import _native


def own_command() -> list[str]:
    """Starts this very package, whatever the working folder holds."""
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    start = "from tokenroof._programs import tokenroof; sys.exit(tokenroof())"
    return [sys.executable, "-I", "-S", "-c", f"import sys; sys.path.append({home!a}); {start}"]


def _start_as_a_binary_would() -> None:
    # A file that took the number of a closed stream would be sent that stream's text.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def tokenroof() -> int:
    _start_as_a_binary_would()
    return _native.run_tokenroof(["tokenroof", *sys.argv[1:]], own_command())


def llama_gguf_dump() -> int:
    _start_as_a_binary_would()
    return _native.run_dump(["llama-gguf-dump", *sys.argv[1:]])
