"""Runs a command in a terminal until some words show, ends it, and prints its exit status.

Usage: terminal.py COLUMNS ROWS WORD quit|hang-up COMMAND...
"""

import os
import pty
import sys
import termios

LEAVE_SCREEN = b"\x1b[?1049l"

columns, rows, word, ending, *command = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    termios.tcsetwinsize(0, (int(rows), int(columns)))
    os.execve(command[0], command, os.environ | {"TERM": "xterm"})


def read_until(wanted):
    shown = b""
    while wanted not in shown:
        shown += os.read(terminal, 4096)


read_until(word.encode())
if ending == "quit":
    os.write(terminal, b"q")
    read_until(LEAVE_SCREEN)
    assert termios.tcgetattr(terminal)[3] & termios.ECHO
else:
    os.close(terminal)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
