"""An open device, and the requests that it answers."""

import gc

import torch

from tokenroof_torch import Form

from . import compiler, environment, providers
from .channel import Channel, Message
from .devices import TimedByEvents, open_device
from .errors import Refusal, Spoiled
from .limits import Limits
from .loaded import LoadedCase
from .operators import OPERATORS

# Seconds to wait for threads to sleep. An accelerator's driver may poll for ever, on one core.
PATIENCE_ON_HOST, PATIENCE_ELSEWHERE = 5.0, 0.02


class Session:
    def __init__(self, channel: Channel, request: Message) -> None:
        self._channel = channel
        torch.set_grad_enabled(False)
        self.device = open_device(request)
        compiler.expose_sleef()
        names = request["built_in"]
        if self.device.compile_backend is None and names != ["compile"]:
            names = [name for name in names if name != "compile"]
        self._providers = {name: providers.built_in(name) for name in names}
        for file in request["files"]:
            self._providers[file["name"]] = providers.from_file(file, request["operators"])
        buffer_bytes = min(max(8 * self.device.cache_bytes, 512 << 20), 2 << 30)
        self._limits = Limits(self.device, request["buffer_bytes"] or buffer_bytes)
        self._case: LoadedCase | None = None
        self._forms: dict[str, tuple[dict[str | None, Form], str]] = {}
        gc.freeze()

    def describe(self) -> Message:
        return {
            "device": self.device.identity(),
            "timer": self.device.timer,
            "cache_bytes": self.device.cache_bytes,
            "providers": [[name, list(provider)] for name, provider in self._providers.items()],
            "temporaries": {name: ways.temporaries for name, ways in OPERATORS.items()},
        }

    def answer(self, request: Message) -> tuple[object, list[memoryview]]:
        value: object = None
        tensors: list[memoryview] = []
        match request["command"]:
            case "load":
                self._case = LoadedCase(self._channel, self.device, request)
            case "unload":
                self._unload()
            case "forms":
                value = self._describe_forms(request["provider"])
            case "outputs":
                tensors = self._loaded().outputs(self._form(request))
            case "sample":
                queued = isinstance(self.device, TimedByEvents)
                head_start = [self._limits.loop("copy")[0]] if queued else []
                value = self._loaded().sample(self._form(request), head_start)
            case "probe":
                value = self._limits.rate(request["limit"])
            case "drop_probe":
                self._limits.drop(request["limit"])
        self._fall_idle()
        return value, tensors

    def is_sound(self) -> bool:
        """Whether measuring can go on after an error. Some leave a GPU unusable to the process."""
        try:
            self.device.finish()
            if self._case:
                self._case.require_inputs_unchanged()
            self._fall_idle()
        except Exception:
            return False
        return True

    def _fall_idle(self) -> None:
        if not self.device.is_host:
            environment.wait_until_idle(PATIENCE_ELSEWHERE)
        elif not environment.wait_until_idle(PATIENCE_ON_HOST):
            raise Spoiled(
                "a thread kept running after the call, and would slow every other sample; "
                "let threads sleep between calls"
            )

    def _unload(self) -> None:
        self._case, self._forms = None, {}
        compiler.forget()
        gc.collect()
        environment.return_freed_memory()
        if self.device.kind in ("cuda", "xpu", "mps"):
            # Another back end may want the same device's memory.
            getattr(torch, self.device.kind).empty_cache()

    def _loaded(self) -> LoadedCase:
        assert self._case, "a case is loaded first"
        return self._case

    def _forms_of(self, provider: str) -> tuple[dict[str | None, Form], str]:
        if provider not in self._forms:
            case = self._loaded()
            self._forms[provider] = case.forms(self._providers[provider][case.operator])
        return self._forms[provider]

    def _describe_forms(self, provider: str) -> list[Message]:
        forms, mode = self._forms_of(provider)
        return [
            {"name": name, "precision": str(form.precision).removeprefix("torch."), "mode": mode}
            for name, form in forms.items()
        ]

    def _form(self, request: Message) -> Form:
        forms, _ = self._forms_of(request["provider"])
        if request["form"] not in forms:
            raise Refusal("the restarted worker no longer offers this form; run the case again")
        return forms[request["form"]]
