"""The JSON Schema agrees with `check`."""

import json
import shutil
import tempfile
import tomllib
import unittest
from pathlib import Path

import jsonschema
from manual import BUILD, SOURCE, tilesmith

LAYER = """[[layer]]
name = "g"
plugin = "gemm"
dtype = "f16"
m = 64
n = 64
k = 64
"""
KERNEL = (SOURCE / "examples/saxpy/saxpy.toml").read_text()

GOOD = [
    LAYER.replace('"f16"', '"FP16"'),
    LAYER.replace('"f16"', '"B_Float-16"'),
    LAYER.replace('"gemm"', '"GEMM"'),
    LAYER.replace("m = 64", "m = [1, 64.0]"),
    LAYER.replace("n = 64", "sweep = { n = [8, 16] }"),
    LAYER.replace("[[layer]]", "[layer]") + 'families = "wmma"',
    '[search]\nstrategy = "Random"\nbudget = 5\nminimize = "time_us * registers"\ncache = "WARM"\n' + LAYER,
    KERNEL.replace('"inout"', '"In_Out"').replace('"in"', '"input"').replace('"f32"', '"float"'),
    KERNEL.replace('block = ["BLOCK"]', 'block = "BLOCK"'),
]
BAD = [
    LAYER + "bais = true",
    LAYER + "bias = 1",
    LAYER + "sweep = { batch = [1] }",
    LAYER.replace('"f16"', '"f17"'),
    LAYER.replace('"gemm"', '"gem"'),
    LAYER.replace("n = 64", "n = [8, 16]"),
    LAYER.replace("n = 64", "n = 6.5"),
    LAYER.replace("n = 64", ""),
    '[search]\nstrategy = "luck"\n' + LAYER,
    "[search]\nfinalists = 33\n" + LAYER,
    "[serach]\n" + LAYER,
    KERNEL.replace("constraints", "constrains"),
    KERNEL.replace('"inout"', '"both"'),
    KERNEL.replace("value = 2.0", 'value = 2.0, role = "in"'),
    KERNEL.replace('["BLOCK"]', "[1, 1, 1, 1]"),
]


def validator(*flags):
    schema = json.loads(tilesmith("schema", *flags).stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


class Schema(unittest.TestCase):
    def test_it_accepts_every_config_of_the_project(self):
        validate = validator("--plugin-dir", BUILD / "examples/plugin").validate
        files = [
            file for top in ("benchmarks", "examples", "tests") for file in (SOURCE / top).rglob("*.toml")
        ]
        self.assertIn("best.toml", [file.name for file in files])
        for file in files:
            with self.subTest(file):
                validate(tomllib.loads(file.read_text()))

    def test_it_judges_spellings_and_mistakes_as_check_does(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copy(SOURCE / "examples/saxpy/saxpy.cu", folder)
        is_valid = validator().is_valid
        for text in GOOD + BAD:
            with self.subTest(text):
                (folder / "c.toml").write_text(text)
                self.assertEqual(
                    tilesmith("check", folder / "c.toml", check=False).returncode, 0 if text in GOOD else 2
                )
                self.assertEqual(is_valid(tomllib.loads(text)), text in GOOD)
