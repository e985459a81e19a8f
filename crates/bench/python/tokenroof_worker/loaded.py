"""One case on the device: the copies of its tensors, and the forms that run on them."""

import functools
import gc
from collections.abc import Callable, Mapping, Sequence

from torch import Tensor

from tokenroof_torch import Case, Form, Tensors

from . import compiler, graphs, memory
from .channel import Channel, Message
from .devices import Call, Device
from .errors import Refusal, Spoiled
from .operators.float_products import dtype_named
from .providers import as_forms

# What a model knows before it sees a token. Only these may be prepared outside the timed call.
WEIGHTS = {
    *("weight", "weight_scale", "bias", "experts_weight", "experts_scale", "smooth_scale"),
    *("cos", "sin", "k_scale", "v_scale"),
}


class Named(dict[str, Tensor]):
    def __missing__(self, name: str) -> Tensor:
        raise LookupError(f"there is no tensor `{name}`, only {', '.join(self)}")


class LoadedCase:
    def __init__(self, channel: Channel, device: Device, request: Message) -> None:
        self._channel, self._device = channel, device
        self.operator: str = request["operator"]
        self._arguments = request["arguments"]
        self._lead_in: int = request["lead_in"]
        self._inputs = [spec["name"] for spec in request["inputs"]]
        self._outputs = [spec["name"] for spec in request["outputs"]]
        self._copies: list[dict[str, Tensor]] = [{} for _ in range(request["copies"])]
        for spec in request["inputs"] + request["outputs"]:
            dtype = dtype_named(spec["dtype"])
            tensors = memory.allocate(device, tuple(spec["shape"]), dtype, len(self._copies))
            memory.receive(channel, device, tensors[0])
            for tensor in tensors[1:]:
                tensor.copy_(tensors[0])
            for copy, tensor in zip(self._copies, tensors, strict=True):
                copy[spec["name"]] = tensor
        device.finish()
        self._versions = self._input_versions()
        # By the function that prepared them, so that providers share their weights.
        self._prepared: dict[object, list[Tensors]] = {}
        # Outputs that a form allocates live for a lap, or one cached buffer would serve every run.
        self._returned: list[object] = [None] * len(self._copies)
        # By each form that has been sampled: its graph, and what the graph's first call returned.
        self._recorded: dict[int, tuple[graphs.TimedGraph | None, object]] = {}

    def forms(self, offer: Callable[[Case], object]) -> tuple[dict[str | None, Form], str]:
        """A provider's forms, and the mode that they run in."""
        mode = self._device.mode

        def compile_here(function: Callable[..., object]) -> Callable[..., object]:
            nonlocal mode
            mode = "compiled"
            return compiler.compile_for(self._device, function)

        case = Case(
            arguments=dict(self._arguments),
            shapes={name: tuple(tensor.shape) for name, tensor in self._copies[0].items()},
            dtypes={name: tensor.dtype for name, tensor in self._copies[0].items()},
            device=self._device.place,
            compile=compile_here,
        )
        return as_forms(offer(case)), mode

    def outputs(self, form: Form) -> list[memoryview]:
        results = {name: self._copies[0][name] for name in self._outputs}
        for tensor in results.values():
            memory.receive(self._channel, self._device, tensor)
        graph, returned = self._recorded.get(id(form), (None, None))
        if graph:
            # The check after the samples is then of the very work that was timed.
            graph.seconds_per_call()
        else:
            self._device.host_seconds(self._lap(form)[:1])
            returned, self._returned[0] = self._returned[0], None
        self.require_inputs_unchanged()
        if isinstance(returned, Mapping):
            for name, tensor in returned.items():
                results[name] = _like(results, name, tensor)
        elif isinstance(returned, Tensor) and len(results) == 1:
            ((name, output),) = results.items()
            if returned.shape == output.shape and returned.data_ptr() != output.data_ptr():
                raise Refusal(f'the provider returned a bare tensor; return {{"{name}": tensor}}')
        return [memory.bytes_of(tensor.cpu()) for tensor in results.values()]

    def sample(self, form: Form, head_start: Sequence[Call]) -> tuple[float, str]:
        """Seconds, and their timer. The untimed `head_start` gives the host time to queue a lap."""
        lap = self._lap(form)
        if id(form) not in self._recorded:
            self._device.host_seconds(lap)
            graph = graphs.record(self._device, lap, self._lead_in)
            self._recorded[id(form)] = graph, self._returned[0] if graph else None
        graph, _ = self._recorded[id(form)]
        compilations = compiler.graphs_compiled()
        gc.disable()
        try:
            self._device.launch(head_start)
            if graph:
                seconds, timer = graph.seconds_per_call(), graphs.TIMER
            else:
                seconds = self._device.seconds_per_call(lap, self._lead_in)
                timer = self._device.timer
        finally:
            gc.enable()
            self._returned = [None] * len(self._copies)
        self.require_inputs_unchanged()
        if compiler.graphs_compiled() != compilations:
            raise Refusal(
                "torch.compile compiled again during a sample; TORCH_LOGS=recompiles with "
                "--show-worker says why"
            )
        return seconds, timer

    def require_inputs_unchanged(self) -> None:
        for (name, now), (_, before) in zip(self._input_versions(), self._versions, strict=True):
            if now != before:
                raise Spoiled(f"the provider changed its input `{name}`; write only to outputs")

    def _input_versions(self) -> list[tuple[str, int]]:
        return [(name, copy[name]._version) for copy in self._copies for name in self._inputs]

    def _lap(self, form: Form) -> list[Call]:
        if form.prepare not in self._prepared:
            prepare = form.prepare or (lambda _: {})
            self._prepared[form.prepare] = [
                Named(copy, **prepare(Named((name, copy[name]) for name in WEIGHTS & copy.keys())))
                for copy in self._copies
            ]
            self._device.finish()
        copies = self._prepared[form.prepare]

        def run(at: int) -> None:
            self._returned[at] = form.run(copies[at])

        return [functools.partial(run, at) for at in range(len(copies))]


def _like(outputs: Tensors, name: str, tensor: object) -> Tensor:
    if name not in outputs:
        raise Refusal(f"the provider returned `{name}`; the outputs are {', '.join(outputs)}")
    wanted = outputs[name]
    if (
        isinstance(tensor, Tensor)
        and (tensor.dtype, tensor.shape) == (wanted.dtype, wanted.shape)
        and tensor.device == wanted.device
        and tensor.is_contiguous()
    ):
        return tensor
    raise Refusal(
        f"the provider must return `{name}` as a contiguous {wanted.dtype} tensor "
        f"of shape {list(wanted.shape)} on {wanted.device}"
    )
