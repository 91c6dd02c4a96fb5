"""The package's functions, on the test device."""

import ctypes
import os
import signal
import tempfile
import tomllib
import unittest
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import tilesmith
import torch

BUILD = Path(os.environ["TILESMITH_BUILD"])
SOURCE = (
    "__global__ void scale(int n, float a, const float* x, float* y) { y[threadIdx.x] = a * x[threadIdx.x]; }"
)


def kernel(x=None, y=None, **keys):
    args = [
        {"name": "n", "type": "i32", "value": 8},
        {"name": "a", "type": "f32", "value": 2, "runtime": True},
        {"name": "x", "type": "f32", "shape": [8], "file": x, "weights": True},
        {"name": "y", "type": "f32", "shape": (8,), "role": "out", "expected": y},
    ]
    table = {"name": "k", "source": "k.cu", "entry": "scale", "grid": [1], "block": [8], "args": args}
    return {"kernel": [table | {"params": {"X": np.arange(3)}} | keys]}


class Api(unittest.TestCase):
    def setUp(self):
        self.enterContext(chdir(self.enterContext(tempfile.TemporaryDirectory())))
        self.enterContext(mock.patch.dict(os.environ, TILESMITH_WORKER=str(BUILD / "tests/test_worker")))
        Path("k.cu").write_text(SOURCE)

    def test_a_dict_with_arrays_tunes_again_and_exports(self):
        x, seen = torch.arange(8, dtype=torch.bfloat16), []
        config = kernel(x, 2 * np.arange(8.0))
        run = tilesmith.tune(config, "run", progress=seen.append)
        self.assertEqual(run.summary["problems"][0]["checked_against"], "files")
        self.assertEqual((seen[-1].problem, seen[-1].trials, seen[-1].share_done), ("k", 3, 1))
        stored = tomllib.loads(Path("run/best.toml").read_text())["kernel"][0]["args"][2]["file"]
        np.testing.assert_array_equal(np.load(Path("run") / stored), np.arange(8))
        self.assertEqual(tilesmith.tune(config, "run").summary["problems"][0]["trials"]["ok"], 3)
        self.assertTrue(tilesmith.check("run/best.toml", compile=1).passed)
        self.assertEqual((tilesmith.load("run").names, run.verified), (["k"], True))
        self.assertEqual(run.export("lib", name="mine")["layers"][0]["prefix"], "mine_k")

    def test_bad_input_is_an_input_error_that_names_the_cause(self):
        layer = {"name": "g", "plugin": "gemm", "m": 8, "n": 8, "k": 8}
        for cause, action in {
            "did you mean 'bias'": lambda: tilesmith.check({"layer": [layer | {"bais": True}]}),
            "cannot hold a set": lambda: tilesmith.check({"layer": [layer | {"m": {1, 2}}]}),
            "not JSON compliant": lambda: tilesmith.check({"layer": [layer | {"alpha": float("nan")}]}),
            "for an .onnx model": lambda: tilesmith.check({"layer": [layer]}, batch=np.int64(2)),
            "did you mean 'f16'": lambda: tilesmith.check("m.onnx", dtype="fp16"),
            "max_trials: expected at least 1": lambda: tilesmith.tune(kernel(), "run", max_trials=0),
            "none.toml": lambda: tilesmith.tune("none.toml", "run"),
            "nowhere": lambda: tilesmith.load("nowhere"),
            r"\[9\]": lambda: tilesmith.check(kernel(np.zeros(9))),
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(tilesmith.InputError, cause):
                action()

    def test_what_does_not_compile_is_a_result(self):
        Path("k.cu").write_text(SOURCE.replace("a * x", "b * x"))
        checked = tilesmith.check(kernel(), compile=1)
        self.assertFalse(checked.passed)
        self.assertIn('"b" is undefined', "".join(checked.errors["k"]))

    def test_ctrl_c_keeps_the_finished_trials(self):
        def interrupt(progress):
            if progress.trials >= 2:
                os.kill(os.getpid(), signal.SIGINT)

        config = kernel(params={"X": range(2000)})
        with self.assertRaises(KeyboardInterrupt):
            tilesmith.tune(config, "run", strategy="exhaustive", progress=interrupt)
        self.assertIn(
            tilesmith.tune(config, "run", max_trials=1).summary["problems"][0]["trials"]["ok"], range(2, 2000)
        )

    def test_a_module_has_the_functions_of_an_export(self):
        from tilesmith._modules import classes_of

        run = tilesmith.tune(kernel(), "run")
        with self.assertRaisesRegex(tilesmith.InputError, "'kk'"):
            run.module("kk")
        ctypes.CDLL(BUILD / "tests/fake_driver/libcuda.so.1")
        library = classes_of(run._winners())["k"].op._library
        handle, address = ctypes.c_void_p(), ctypes.c_void_p
        self.assertEqual(library.create("k", ctypes.byref(handle), [address(0x1000)], address()), 0)
        self.assertEqual(library.match("k", handle, [], ctypes.c_size_t(256)), 1)
        statuses = [
            library.run("k", handle, weights, [], [ctypes.c_float(2), address(y), address(), address()])
            for weights, y in (
                ([], 0x2000),
                ([address(0x1000)], 0x2000),
                ([address(0x2000)], 0x2000),
                ([], 0),
            )
        ]
        self.assertEqual(statuses, [0, 0, 1, 1])
        library.destroy("k", handle)
