"""An imported network, with its written weights, computes what ONNX's reference evaluator does."""

import collections
import os
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
from cases import TILESMITH
from corrections import CORRECTED
from interpreter import Network
from onnx import printer, save
from onnx.reference import ReferenceEvaluator
from random_networks import RandomNetwork, model_of, side_by_side

COUNT = int(os.environ.get("TILESMITH_IMPORT_NETWORKS", "60"))
TOLERANCES = {"f32": 5e-5, "f16": 2e-2, "bf16": 8 * 2e-2}  # As shares of an output's largest value.


def tilesmith(folder, *arguments):
    return subprocess.run([TILESMITH, *arguments], cwd=folder, capture_output=True, text=True)


def import_network(folder, model, *flags):
    save(model, folder / "m.onnx")
    done = tilesmith(folder, "import", "m.onnx", "--network", "--out", "m.toml", "--force", *flags)
    assert done.returncode == 0, done.stderr
    return Network(folder / "m.toml")


def right_outputs(model, feeds):
    with warnings.catch_warnings(action="ignore"):
        return ReferenceEvaluator(model, new_ops=CORRECTED).run(None, feeds)


def inputs_of(network, feeds):
    by_name = {name.replace(".", "_"): values for name, values in feeds.items()}
    return [by_name[name] for name in network.table["inputs"]]


def assert_close(outputs, right, tolerance):
    for values, expected in zip(outputs, right, strict=True):
        assert values.dtype == expected.dtype, values.dtype
        atol = tolerance * max(1, abs(expected).max())
        np.testing.assert_allclose(values, expected, rtol=0, atol=atol, equal_nan=False, strict=True)


class Networks(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_random_networks_compute_what_their_nodes_do(self):
        variants = [("f32", "--layout", "nhwc"), ("f16",), ("f32",), ("f16", "--layout", "nchw"), ("bf16",)]
        seen = collections.Counter()
        for number in range(COUNT):
            case, flags = RandomNetwork(f"net{number}"), variants[number % len(variants)]
            model = model_of([case])
            with self.subTest(case=case.name, flags=flags):
                try:
                    network = import_network(self.folder, model, "--dtype", *flags)
                    tensors = network.run(inputs_of(network, case.feeds))
                    assert_close(
                        network.outputs(tensors), right_outputs(model, case.feeds), TOLERANCES[flags[0]]
                    )
                except Exception as error:
                    error.add_note(printer.to_text(model.graph).partition(">\n{")[2])
                    raise
                for layer in network.layers.values():
                    seen.update(
                        [layer["plugin"], *layer, *(key for x in layer.get("inputs", []) for key in x)]
                    )
        # Fusing nothing would also be right.
        for (
            key
        ) in "gemm mlp norm pool input_layout residual epilogue out_dtype concat strides resize pad".split():
            self.assertGreater(seen[key], 0, key)

    def test_the_plugins_take_every_step(self):
        save(side_by_side("all", COUNT // 5, channels=(3, 8, 12, 16))[0], self.folder / "m.onnx")
        done = tilesmith(self.folder, "check", "m.onnx", "--batch", "3", "--dtype", "f16")
        self.assertEqual(done.returncode, 0, done.stderr)
