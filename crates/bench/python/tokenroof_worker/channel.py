"""The pipes to tokenroof. A message is a line of JSON, then the bytes of any tensors."""

import contextlib
import json
import os
import sys
from collections.abc import Iterable
from typing import Any

Message = dict[str, Any]

# On a line of its own, since a wrapper script may have printed before it.
GREETING = b"\ntokenroof worker\n"
PIPE_BYTES = 1 << 20


class Channel:
    def __init__(self) -> None:
        """Takes stdin and stdout for itself, so that what libraries print goes to stderr."""
        sys.stdout.flush()
        self._in = os.fdopen(os.dup(0), "rb")
        self._out = os.fdopen(os.dup(1), "wb")
        self._unread = 0
        self._nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(self._nothing, 0)
        os.dup2(2, 1)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._let_go)
        if sys.platform == "linux":
            import fcntl

            with contextlib.suppress(OSError):
                for pipe in (self._in, self._out):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._out.write(GREETING)
        self._out.flush()

    def _let_go(self) -> None:
        """A forked child that held the pipes open would make a crash look like a hang."""
        for pipe in (self._in, self._out):
            os.dup2(self._nothing, pipe.fileno(), inheritable=False)

    def receive(self) -> Message | None:
        line = self._in.readline()
        if not line:
            return None
        request: Message = json.loads(line)
        self._unread = request["bytes"]
        return request

    def read_into(self, memory: memoryview) -> None:
        if self._in.readinto(memory) != len(memory):
            raise EOFError
        self._unread -= len(memory)

    def send(self, reply: Message, tensors: Iterable[memoryview] = ()) -> None:
        # A request that failed half way has left bytes that tokenroof is still writing.
        while self._unread:
            self.read_into(memoryview(bytearray(min(self._unread, PIPE_BYTES))))
        text = json.dumps(reply, ensure_ascii=False)
        self._out.write(text.encode(errors="replace") + b"\n")
        for memory in tensors:
            self._out.write(memory)
        self._out.flush()
