"""Answers requests until tokenroof closes the pipe. Importing this does not import PyTorch."""

import os
import traceback
from typing import TYPE_CHECKING

from . import environment
from .channel import Channel, Message
from .errors import Spoiled, explain

if TYPE_CHECKING:
    from .collectives import Member
    from .session import Session


def main() -> None:
    channel = Channel()
    request = channel.receive()
    if request is None:
        return
    environment.prepare(request["threads"])
    if request["command"] == "survey":
        channel.send({"ok": [survey(kind) for kind in request["kinds"]]})
        return
    files = [file["path"] for file in request["files"]]
    try:
        environment.require_packages(request["kind"])
        from .collectives import Member
        from .session import Session

        session = (Member if request["command"] == "join" else Session)(channel, request)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        channel.send({"fatal": explain(error, files)})
        return
    channel.send({"ok": session.describe()})
    while request := channel.receive():
        serve(channel, session, request, files)
    if session.device.is_host:
        # Python takes a second to unload PyTorch, and there is no device to hand back.
        os._exit(0)


def serve(
    channel: Channel, session: "Session | Member", request: Message, files: list[str]
) -> None:
    try:
        value, tensors = session.answer(request)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        fatal = isinstance(error, Spoiled) or not session.is_sound()
        channel.send({"fatal" if fatal else "error": explain(error, files)})
    else:
        channel.send({"ok": value}, tensors)


def survey(kind: str) -> Message:
    """The names of the devices of one kind, or why there is none."""
    try:
        environment.require_packages(kind)
        from .devices import KINDS

        return {"Ok": KINDS[kind].names()}
    except Exception as error:
        return {"Err": explain(error, ())}
