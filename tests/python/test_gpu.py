"""The package and its backend on a GPU. The tests share one model, so that its layers are tuned once."""

import copy
import gc
import logging
import os
import tempfile
import unittest
from unittest import mock

import tilesmith
import torch
from tilesmith.backend import backend, part
from torch import nn

QUICKLY = {"max_trials": 2}


class Net(nn.Module):
    def __init__(self, sorts=False, depth=1):
        super().__init__()
        self.sorts, self.depth = sorts, depth
        self.stem = nn.Sequential(nn.Conv2d(8, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())
        self.block = nn.Conv2d(64, 64, 3, padding=1)

    def forward(self, x):
        x = self.stem(x)
        y = torch.relu(x + self.block(x))
        for _ in range(1, self.depth):
            y = torch.relu(self.block(y))
        return (y.sort(1).values if self.sorts else y), x


def images(batch=4):
    return torch.randn(batch, 8, 16, 16, device="cuda", dtype=torch.half).to(
        memory_format=torch.channels_last
    )


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class GpuBackend(unittest.TestCase):
    def setUp(self):
        torch.compiler.reset()
        torch.manual_seed(0)
        self.enterContext(torch.no_grad())
        # Two trials may lose to PyTorch, which is not what these tests are about.
        time_us, times = part.trial.time_us, iter([1, 10] * 99)
        self.enterContext(
            mock.patch.object(part.trial, "time_us", lambda *a, **k: time_us(*a, **k) * 0 + next(times))
        )
        self.enterContext(mock.patch.object(part.memory, "remember"))
        self.logs = self.enterContext(self.assertLogs("tilesmith", logging.INFO))
        self.use(Net())

    def tearDown(self):
        self.assertEqual([line for line in self.logs.output if "leaves" in line], [])

    def use(self, model, **options):
        self.model = model.eval().to("cuda", torch.half, memory_format=torch.channels_last)
        self.compiled = torch.compile(self.model, backend=backend, options=QUICKLY | options)

    def expect_right(self, got, x):
        for y, expected in zip(got, self.model(x), strict=True):
            torch.testing.assert_close(y, expected, rtol=1e-2, atol=1e-2)

    def test_calls_on_any_stream_with_new_inputs_and_batches(self):
        for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                for batch in (*[4] * 40, 5, 8, 5):
                    self.expect_right(self.compiled(x := images(batch)), x)

    def test_each_change_to_a_weight_shows_in_the_next_call(self):
        x, weight = images(), self.model.block.weight
        for change in (
            lambda: weight.mul_(2),
            lambda: weight.data.neg_(),
            lambda: weight.data[37, 41, 1, 1].fill_(9),
            lambda: self.model.load_state_dict(Net().state_dict()),
        ):
            for _ in range(20):
                self.compiled(x)
            self.expect_right(self.compiled(x), x)
            change()
            self.expect_right(self.compiled(x), x)

    def test_a_replay_gives_nan_until_a_call_has_packed_the_new_weights(self):
        x, graph = images(), torch.cuda.CUDAGraph()
        self.compiled(x)
        with torch.cuda.graph(graph):
            outputs = self.compiled(x)
        x.normal_()
        graph.replay()
        self.expect_right(outputs, x)
        self.model.block.weight.data.mul_(2)
        graph.replay()
        self.assertTrue(all(y.isnan().all() for y in outputs))
        with self.assertWarnsRegex(RuntimeWarning, "NaN"):
            self.expect_right(self.compiled(x), x)
        graph.replay()
        self.expect_right(outputs, x)

    def test_a_replay_finds_one_changed_element(self):
        for weight_check, replays in (("calls", 32), ("always", 1)):
            self.use(Net(), weight_check=weight_check)
            x, graph = images(), torch.cuda.CUDAGraph()
            self.compiled(x)
            with torch.cuda.graph(graph):
                outputs = self.compiled(x)
            for _ in range(40):
                graph.replay()
            self.expect_right(outputs, x)
            self.model.block.weight.data[37, 41, 1, 1] = 9
            for count in (replays, 1):
                for _ in range(count):
                    graph.replay()
                self.assertTrue(all(y.isnan().all() for y in outputs))

    def test_calls_whose_tensors_are_all_new(self):
        self.use(Net(depth=7))
        inputs = [images() for _ in range(24)]
        for x, got in zip(inputs, list(map(self.compiled, inputs))):
            self.expect_right(got, x)

    def test_a_host_that_runs_ahead_does_not_wait_and_gets_no_stale_result(self):
        x = images()
        # These are slow at first, and after a pause of the host the next call would wait.
        torch.cuda._sleep(1), self.model.block.weight.data[0, 0, 0, 0].neg_(), gc.collect()
        for _ in range(20):
            self.compiled(x)
        torch.cuda._sleep(10**9)
        self.model.block.weight.data[37, 41, 1, 1].neg_()
        self.assertTrue(self.compiled(x)[0].isnan().all())
        with self.assertWarnsRegex(RuntimeWarning, "NaN"):
            self.expect_right(self.compiled(x), x)

    def test_inductor_runs_what_is_not_covered(self):
        self.use(Net(sorts=True))
        for _ in range(3):
            self.expect_right(self.compiled(x := images()), x)
        self.assertIn("aten.sort", self.logs.output[0])


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class GpuModules(unittest.TestCase):
    def test_a_run_gives_modules_of_its_layers_and_networks(self):
        from safetensors.torch import save_file

        folder = self.enterContext(tempfile.TemporaryDirectory())
        w, bias = torch.randn(32, 64, device="cuda"), torch.randn(32, device="cuda")
        save_file({"y.b": w, "y.bias": bias}, weights := os.path.join(folder, "w.safetensors"))
        layer = {"name": "dense", "plugin": "gemm", "m": 16, "n": 32, "k": 64, "layout": "nt", "bias": True}
        step = {"layer": "dense", "inputs": {"a": "x"}, "output": "y"}
        network = {"name": "net", "batch": 16, "inputs": ["x"], "outputs": ["y"], "weights": weights}
        config = {"layer": [layer | {"weights": True}], "network": [network | {"steps": [step]}]}
        run = tilesmith.tune(config, os.path.join(folder, "run"), max_trials=2)
        dense, x = run.module("dense", w, bias), torch.randn(5, 64, device="cuda")
        for module in (dense, dense.frozen(), copy.deepcopy(dense), tilesmith.load(run.path).module("net")):
            torch.testing.assert_close(module(x), x @ w.T + bias, rtol=1e-4, atol=1e-4)
