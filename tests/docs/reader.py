"""Someone who follows one page of the manual, in a folder of their own and on the test device."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
import unittest

import jsonschema
from manual import BUILD, SOURCE, flags_in, tilesmith

ENVIRONMENT = {
    **os.environ,
    "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
    "CMAKE_GENERATOR": "Ninja",
    "TILESMITH_WORKER": str(BUILD / "tests/test_worker"),
    "TILESMITH_CACHE_DIR": str(BUILD / "tests/cache"),
    "TILESMITH_WINNERS_DIR": "winners",
    # For Open MPI: as root, on few cores, in a container, with no other host.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_plm_rsh_agent": "false",
    "PMIX_MCA_gds": "hash",
}

# These install, build all again, are benchmarks, or need PyTorch or a GPU.
NOT_RUN = re.compile(
    r"^(scripts/|sudo |pip |cpack |(python3 )?benchmarks/|[A-Z_]+=|runs/my-app/build/my_app$)"
)

# What a command needs that a machine may lack.
NEEDS = {
    "mpirun": [shutil.which("mpirun"), BUILD / "lib/tilesmith/mpi.so"],
    "sqlite3": [shutil.which("sqlite3")],
    "compare.py": ["/usr/share/benchmark/compare.py"],
    "tilesmith import": [BUILD / "tests/write_onnx"],
}

# What the fragments leave to the reader.
AROUND_A_KERNEL = """[[kernel]]
name = "k"
source = "saxpy.cu"
entry = "saxpy<{ITEMS}>"
problem = { n = 1024 }
block = "BLOCK"
args = { name = "y", type = "f32", shape = "n", role = "out" }
"""
BEFORE_CPP = """#include <cstddef>
#include <iostream>
int cudaMalloc(void**, std::size_t);
struct __half *w, *bias, *w0, *b0, *w1, *b1, *x, *y, *images, *scores;
void* workspace;
struct CUstream_st* stream;
int batch, count;
"""


class Reader:
    def __init__(self, folder, prefix, schema):
        self.folder, self.prefix, self.schema = folder, prefix, schema
        self.printed = ""

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def run(self, command):
        for start, files in NEEDS.items():
            if command.startswith(start) and not all(file and os.path.exists(file) for file in files):
                raise unittest.SkipTest(f"cannot run {start} here")
        for written, meant in {
            r"\bPREFIX\b": shlex.quote(str(self.prefix)),
            r"CACHE\.\.\.": "cache.json.gz",
            r"^compare\.py": "/usr/bin/python3 /usr/share/benchmark/compare.py",
            r"tilesmith tune": "tilesmith tune --max-trials 2",
        }.items():
            command = re.sub(written, meant, command)
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env={**ENVIRONMENT, "PWD": str(self.folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        self.printed = done.stdout

    def follow(self, block, runs_commands):
        first, _, rest = block.text.partition("\n")
        if quoted := re.fullmatch(r"(?://|#) From (\S+)", first):
            assert rest in (SOURCE / quoted[1]).read_text(), f"{quoted[1]} does not say\n{rest}"
        elif (named := re.fullmatch(r"(?://|#) (\S+\.\w+)", first)) and block.language != "sh":
            self.write(named[1], block.text)
            if block.language == "toml":
                self.toml(block.text)
        elif block.language == "sh":
            for command in split_commands(block.text):
                if runs_commands and not NOT_RUN.search(command):
                    self.run(command)
                else:
                    check_files_and_flags(command)
        elif block.language != "":  # A formula, a diagram, or what a GPU gave.
            getattr(self, block.language)(block.text)

    def toml(self, text):
        config = text if "[[" in text else AROUND_A_KERNEL + text
        jsonschema.validate(tomllib.loads(config), self.schema)
        self.write("page.toml", config)
        self.run("tilesmith check page.toml")

    def text(self, text):
        assert text in self.printed, f"the last command printed\n{self.printed}"

    def json(self, text):
        assert json.loads(text)["schema"] == 1

    def exported(self, name):
        """The folder of an export that the page has made, or else one of the page's config."""
        if not (self.folder / "runs" / name / "export.json").exists():
            self.run(
                f"tilesmith tune page.toml --out runs/page && tilesmith export runs/page --out runs/{name}"
            )
        return self.folder / "runs" / name

    def cpp(self, text):
        includes = re.findall(r"#include .*\n", text) or ["#include <tuned.h>\n"]
        library = re.search(r"<(\w+)", includes[0])[1]
        root = self.prefix if library == "tilesmith" else self.exported(library)
        body = re.sub(r"#include .*\n", "", text)
        self.write("page.cpp", f"{''.join(includes)}{BEFORE_CPP}void page() {{\n{body}}}\n")
        self.run(f"${{CXX:-c++}} -std=c++20 -fsyntax-only -I{shlex.quote(str(root))}/include page.cpp")

    def cmake(self, text):
        targets = set(re.findall(r"target_link_libraries\((\w+)", text)) - set(
            re.findall(r"add_\w+\((\w+)", text)
        )
        programs = "".join(f"add_executable({target} plugin.cpp)\n" for target in targets)
        self.write("page/plugin.cpp", "")
        self.write(
            "page/CMakeLists.txt", f"cmake_minimum_required(VERSION 3.25)\nproject(page)\n{programs}{text}"
        )
        options = [
            f"-DCMAKE_PREFIX_PATH={self.prefix};{self.folder}/runs/layers",
            f"-DFETCHCONTENT_SOURCE_DIR_TILESMITH={SOURCE}",
        ]
        self.run("cmake -S page -B page/build " + shlex.join(options))

    def python(self, text):
        """It needs PyTorch and a GPU. The export must have each class and method that it calls."""
        if re.search(r"tilesmith[.\"]", text):
            return self.python_of_the_package(text)
        library = "layers" if "import layers" in text else "tuned"
        package = "".join(file.read_text() for file in self.exported(library).glob("python/*.py"))
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Attribute) and node.attr != "pin_memory":
                assert re.search(rf"(class|def) {node.attr}\(", package), node.attr

    def python_of_the_package(self, text):
        """What needs no tensor is run."""
        ast.parse(text)
        if text.startswith("import tilesmith"):
            self.write("page.py", text)
            self.run(f"PYTHONPATH={shlex.quote(str(BUILD / 'python'))} python3 -B page.py")


def split_commands(text):
    command = ""
    for line in text.replace("\\\n", " ").splitlines():
        command += re.sub(r"\s+# .*", "", line) + "\n"
        if command.count('"') % 2 == 0:
            yield command.strip()
            command = ""


def check_files_and_flags(command):
    for path in re.findall(r"(?:^| )((?:benchmarks|examples|scripts)/\S+)", command):
        assert (SOURCE / path).exists(), f"{command}: there is no {path}"
    if ours := re.match(r"\S*tilesmith (\S+)", command):
        known = tilesmith(ours[1], "--help").stdout
    elif script := re.search(r"(?:benchmarks|examples)/\S+\.py", command):
        known = (SOURCE / script[0]).read_text()
        for module in re.findall(r"^from ([\w.]+) import", known, re.MULTILINE):  # It may add flags.
            known += "".join(
                file.read_text() for file in SOURCE.glob(f"benchmarks/**/{module.split('.')[-1]}.py")
            )
    else:
        return
    unknown = flags_in(command.split(" -- ")[0]) - flags_in(known)
    assert not unknown, f"{command}: unknown {unknown}"
