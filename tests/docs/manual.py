"""The pages of the manual, and the program that they describe."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TILESMITH_BUILD"])
TILESMITH = BUILD / "bin/tilesmith"
PAGES = [
    SOURCE / "README.md",
    *sorted(SOURCE.glob("docs/*.md")),
    *sorted(SOURCE.glob("examples/**/README.md")),
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass
class Block:
    language: str
    text: str


def blocks(page):
    return [Block(*match) for match in FENCE.findall(page.read_text())]


def tilesmith(*arguments, check=True):
    return subprocess.run([TILESMITH, *arguments], capture_output=True, text=True, check=check)


def commands():
    return [line.split("\t")[0] for line in tilesmith("--complete", "").stdout.splitlines()]


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*(?![\w-])", text))
