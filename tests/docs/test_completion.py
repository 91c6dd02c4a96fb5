"""Presses Tab in each shell."""

import os
import pty
import select
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from manual import TILESMITH

# What is typed before Tab, and the arguments that it then gives.
CASES = {
    "compa": "compare-strategies",
    "tune --max-t": "tune --max-trials",
    "tune --strategy gen": "tune --strategy genetic",
    "report --format=tim": "report --format=timeline",
    "import --no-fuse pool,m": "import --no-fuse pool,mlp",
    "completion z": "completion zsh",
    "check lay": "check layers.toml",
    "tune --replay lay": "tune --replay layers.toml",
    "trace --out x -- ./app --f": "trace --out x -- ./app --f",
}
SHELLS = {
    "bash": (["--norc", "-i"], "source <(tilesmith completion bash)"),
    "zsh": (["-f", "-i"], "autoload compinit; compinit -uD; source <(tilesmith completion zsh)"),
    "fish": (["--no-config", "-i"], "tilesmith completion fish | source"),
}


class Completion(unittest.TestCase):
    def press_tab_in(self, shell):
        if not shutil.which(shell):
            self.skipTest(f"needs {shell}")
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (home / "layers.toml").touch()
        flags, setup = SHELLS[shell]
        terminal, other_end = pty.openpty()
        process = subprocess.Popen(
            ["setsid", "--ctty", shell, *flags],
            cwd=home,
            env={
                "HOME": str(home),
                "TERM": "dumb" if shell == "fish" else "xterm",
                "PATH": f"{TILESMITH.parent}:{os.environ['PATH']}",
            },
            stdin=other_end,
            stdout=other_end,
            stderr=other_end,
        )
        os.close(other_end)
        self.addCleanup(os.close, terminal)
        self.addCleanup(process.wait)
        self.addCleanup(process.send_signal, signal.SIGKILL)

        # Control-A and Control-E turn the completed line into one that writes itself down.
        keys = [setup + "\r", *(f"tilesmith {typed}\t\x01echo \x05 >> seen\r" for typed in CASES)]
        seen = home / "seen"
        seen.touch()
        for done, line in enumerate(keys):
            os.write(terminal, line.encode())
            for _ in range(1200):
                if select.select([terminal], [], [], 0.05)[0]:
                    os.read(terminal, 65536)
                elif len(seen.read_text().splitlines()) == done:
                    break
        self.assertEqual(seen.read_text().splitlines(), [f"tilesmith {line}" for line in CASES.values()])

    def test_bash(self):
        self.press_tab_in("bash")

    def test_fish(self):
        self.press_tab_in("fish")

    def test_zsh(self):
        self.press_tab_in("zsh")
