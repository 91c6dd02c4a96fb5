"""Every example in the manual works."""

import gzip
import itertools
import json
import shutil
import tempfile
import unittest
from pathlib import Path

from manual import BUILD, PAGES, SOURCE, blocks, tilesmith
from reader import Reader

MODEL = """<ir_version: 8, opset_import: ["" : 17]>
g (float[N, 16] x, float[16, 8] w) => (float[N, 8] y) { y = MatMul(x, w) }"""


def kernel_tuner_cache(t1):
    values = {each["Name"]: eval(each["Values"]) for each in t1["ConfigurationSpace"]["TuningParameters"]}
    points = [dict(zip(values, point)) for point in itertools.product(*values.values())]
    cache = {str(place): {**point, "time": 1.0 + place} for place, point in enumerate(points)}
    return json.dumps({"device_name": "A GPU", "tune_params_keys": list(values), "cache": cache})


def furnish(reader):
    """Makes the files that the pages take for the reader's own."""
    for name, target in {
        "build": BUILD,
        "examples": SOURCE / "examples",
        "benchmarks": SOURCE / "benchmarks",
    }.items():
        (reader.folder / name).symlink_to(target)
    shutil.copy(SOURCE / "examples/saxpy/saxpy.cu", reader.folder)
    t1 = (SOURCE / "examples/t1/transpose.json").read_text()
    cache = kernel_tuner_cache(json.loads(t1))
    reader.write("convolution.json", t1)
    reader.write("cache.json", cache)
    (reader.folder / "gemm.json.gz").write_bytes(gzip.compress(t1.encode()))
    (reader.folder / "cache.json.gz").write_bytes(gzip.compress(cache.encode()))

    timed = [str(BUILD / "tests/scripted_program"), "kernel 0 10 work"]
    for name, command in {
        "app": [str(BUILD / "tests/value_cases"), "planted"],
        "infer": [str(BUILD / "tests/faked_library_cases"), "one"],
        **dict.fromkeys(["app.py", "train.py", "solver"], timed),
    }.items():
        reader.write(name, f"#!/usr/bin/env python3\nimport os\nos.execv({command[0]!r}, {command!r})\n")
        (reader.folder / name).chmod(0o755)
    for size in (1000, 2000, 4000):
        reader.run(f"tilesmith trace --out runs/n{size} -- ./solver")
    if (BUILD / "tests/write_onnx").exists():
        reader.run(f"build/tests/write_onnx '{MODEL}' resnet18.onnx")
    reader.run("cmake --install build --prefix PREFIX")
    reader.run("tilesmith tune examples/saxpy/saxpy.toml --out runs/a")


class Examples(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        """Each page starts where the README ends."""
        cls.scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.schema = json.loads(tilesmith("schema").stdout)
        (cls.scratch / "start").mkdir()
        reader = Reader(cls.scratch / "start", cls.scratch / "prefix", cls.schema)
        furnish(reader)
        for block in blocks(PAGES[0]):
            reader.follow(block, runs_commands=True)
        shutil.rmtree(reader.folder / "runs/tuned")
        shutil.rmtree(reader.folder / "runs/waste")
        shutil.rmtree(reader.folder / "runs/app")

    def follow(self, page):
        folder = self.scratch / f"{page.parent.name}-{page.stem}"
        shutil.copytree(self.scratch / "start", folder, symlinks=True)
        reader = Reader(folder, self.scratch / "prefix", self.schema)
        for block in blocks(page):
            reader.follow(block, runs_commands=page.parent.name == "docs")  # The others begin with PyTorch.


for each in filter(blocks, PAGES[1:]):
    setattr(Examples, f"test_{each.parent.name}_{each.stem}", lambda self, page=each: self.follow(page))
