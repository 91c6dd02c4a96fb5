"""Lets the backend run on the CPU. The C++ library imports each part, and NumPy interprets its network."""

import contextlib
import copy
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
from tilesmith import backend
from tilesmith.backend import engine, part, trial

sys.path.append(str(Path(__file__).parents[1] / "models/against_onnx"))
import interpreter  # noqa: E402


class InterpretedEngine:
    def __init__(self, blueprint, device, inputs, outputs, reads_all):
        self.blueprint, self.inputs, self.outputs, self.reads_all = blueprint, inputs, outputs, reads_all

    def load(self, imported, tensors):
        self.network = interpreter.Network(Path(imported["config"]))
        self.tensors = [tensor.data for tensor in tensors]
        self.copies = [tensor.clone() for tensor in tensors]
        self.calls = 0
        Seen.loads.append(self)

    def __call__(self, batch, given):
        if not all(map(torch.equal, self.tensors, self.copies)):
            raise engine.WeightsChanged
        self.calls += 1
        inputs = [
            given[place].permute(x.order).reshape(batch, -1).double() for place, x in self.inputs.items()
        ]
        results = self.network.outputs(self.network.run([x.numpy() for x in inputs]))
        outputs = [layout.empty(batch, "cpu") for layout in self.outputs]
        for y, layout, values in zip(outputs, self.outputs, results, strict=True):
            y.permute(layout.order).view(-1).copy_(
                torch.from_numpy(values.astype(float).ravel()) * Seen.fault
            )
        return outputs


class Seen:
    """What the stand-ins were asked, and what they pretend."""

    loads, tunings, inductor, times, fault = [], [], [], [], 1

    @classmethod
    def plugins(cls):
        networks = [each.network for each in cls.loads]
        return [net.layers[step["layer"]]["plugin"] for net in networks for step in net.table["steps"]]


@contextlib.contextmanager
def on_the_cpu():
    def tune(folder, search, device, may_reuse):
        Seen.tunings.append((folder, search))
        return object()

    def inductor(graph, inputs):
        Seen.inductor.append([str(node.target) for node in graph.graph.nodes if node.op == "call_function"])
        # Inductor leaves its own graph's metadata there, and that graph writes no input.
        if (context := torch._guards.TracingContext.try_get()) and context.fw_metadata:
            context.fw_metadata = copy.copy(context.fw_metadata)
            context.fw_metadata.mutated_inp_runtime_indices = []
            context.fw_metadata.num_outputs_aliased = context.fw_metadata.num_intermediate_bases = 0
        return graph.forward

    def time_us(call, device):
        """Unless a test gives times, each engine is ten times as fast as PyTorch."""
        Seen.times = Seen.times or [1, 10]
        return Seen.times.pop(0)

    Seen.loads, Seen.tunings, Seen.inductor, Seen.times, Seen.fault = [], [], [], [], 1
    torch.compiler.reset()
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, TILESMITH_CACHE_DIR=cache),
        mock.patch.object(backend, "DEVICE_TYPE", "cpu"),
        mock.patch.multiple(engine, Engine=InterpretedEngine, tune=tune, identity_of=str),
        mock.patch.object(trial, "time_us", time_us),
        mock.patch.object(part, "is_capturing", lambda: False),
        mock.patch.object(part, "with_inductor", lambda module: module),
        mock.patch("torch._inductor.compile_fx.compile_fx", inductor),
        torch.backends.cudnn.flags(allow_tf32=False),
        torch.no_grad(),
    ):
        yield
