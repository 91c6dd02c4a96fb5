"""Random networks, tuned and exported, compute on the GPU what ONNX's reference evaluator does."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import test_quantised
from call_export import open_gpu
from cases import TILESMITH
from interpreter import Network
from onnx import save
from random_networks import model_of, side_by_side
from random_transformers import RandomTransformer, ShiftedWindows
from sequence_models import CAPACITY, LONGEST, SequenceModel
from test_networks import TOLERANCES, assert_close, inputs_of, right_outputs

COUNT = int(os.environ.get("TILESMITH_IMPORT_GPU_NETWORKS", "6"))
SANITIZER = ["compute-sanitizer", "--error-exitcode", "9"]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-8000:]}{done.stderr[-8000:]}"
    return done.stdout


def tune_and_build(folder, model, *flags):
    """Gives the tuner's summary."""
    quickly = ["--max-trials", "2", "--no-baselines", "--no-counters", "--fresh"]
    summary = run(folder, TILESMITH, "tune", model, "--out", "run", *quickly, *flags)
    run(folder, TILESMITH, "export", "run", "--out", "net")
    run(folder, "cmake", "-S", "net", "-B", "build", "-DBUILD_SHARED_LIBS=ON", "-DCMAKE_BUILD_TYPE=Debug")
    run(folder, "cmake", "--build", "build", "--target", "net", "--parallel", "4")
    return summary


def call_export(folder, inputs, like, launcher=(), length=0, updated=0):
    """The last `updated` inputs, and the outputs, which have the shapes and types of those in `like`."""
    ports = [np.ascontiguousarray(port) for port in [*inputs, *(np.full_like(y, np.nan) for y in like)]]
    files = [folder / f"port{place}.npy" for place in range(len(ports))]
    for file, port in zip(files, ports):
        np.save(file, port.reshape(len(port), -1).view(np.uint8))
    script, weights = Path(__file__).with_name("call_export.py"), folder / "run/model.safetensors"
    run(folder, *launcher, sys.executable, script, folder / "build/libnet.so", weights, str(length), *files)
    after = [np.load(file).view(port.dtype).reshape(port.shape) for file, port in zip(files, ports)]
    return after[len(inputs) - updated :]


@unittest.skipUnless(open_gpu(), "needs a GPU")
class GpuNetworks(unittest.TestCase):
    def check(self, dtype, model=None, feeds=None):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        if model is None:
            model, feeds = side_by_side(f"gpu_{dtype}_", COUNT, channels=(3, 8, 12, 16, 32, 64))
        save(model, folder / "m.onnx")
        print(tune_and_build(folder, "m.onnx", "--batch", "2", "--dtype", dtype), flush=True)
        network = Network(folder / "run/model.toml")
        untuned = {
            name: np.concatenate([x, -x[:1] if x.dtype.kind == "f" and x.ndim > 2 else x[:1]])
            for name, x in feeds.items()
        }
        for given in (feeds, untuned):
            right, inputs = right_outputs(model, given), inputs_of(network, given)
            assert_close(call_export(folder, inputs, right), right, TOLERANCES[dtype])
            print(f"{len(right)} outputs are right at batch {len(right[0])}", flush=True)
        if not shutil.which(SANITIZER[0]):
            self.skipTest("the results are right, but compute-sanitizer is not on the PATH")
        assert_close(call_export(folder, inputs, right, SANITIZER), right, TOLERANCES[dtype])

    def test_f32(self):
        self.check("f32")

    def test_f16(self):
        self.check("f16")

    def test_bf16(self):
        self.check("bf16")

    def test_quantised_weights(self):
        case = test_quantised.random_network("gpu")
        self.check("f16", test_quantised.model_of(case), case.feeds)

    def test_transformers(self):
        cases = [RandomTransformer(f"gpu{number}", size=32, length=24) for number in range(COUNT // 2)]
        cases.append(ShiftedWindows("windows", 1))
        self.check("f16", model_of(cases), {name: x for case in cases for name, x in case.feeds.items()})

    def build_sequences(self, case, *flags):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        save(case.model(), folder / "m.onnx")
        tune_and_build(folder, "m.onnx", "--max-length", str(LONGEST), *flags)
        return folder, Network(folder / "run/model.toml")

    def test_lengths_that_were_not_tuned(self):
        case = SequenceModel(head="mean", bias="relative")
        folder, network = self.build_sequences(case, "--length", "9", "--dtype", "f16")
        for batch, length in ((1, 1), (5, 3), (2, LONGEST)):
            feeds = case.tokens(batch, length)
            right = right_outputs(case.model(), feeds)
            assert_close(
                call_export(folder, inputs_of(network, feeds), right, length=length), right, TOLERANCES["f16"]
            )

    def test_decoding(self):
        case = SequenceModel(has_cache=True, causal=True, positions="rotary")
        folder, network = self.build_sequences(case, "--cache", str(CAPACITY))

        def step(inputs, caches):
            batch, length = inputs["input_ids"].shape
            like = [np.empty([batch, length, 8], np.float32)]
            *caches, y = call_export(
                folder, inputs_of(network, inputs) + caches, like, length=length, updated=2
            )
            return [y], caches

        for outputs, right in case.decode([5, 1, LONGEST, 1], step, right_outputs):
            assert_close(outputs, right, TOLERANCES["f32"])
