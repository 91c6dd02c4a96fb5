"""The `tilesmith` command of the wheel."""

import os
import signal
import sys

from ._native import PREFIX


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PREFIX / "bin/tilesmith", ["tilesmith", *sys.argv[1:]])


if __name__ == "__main__":
    main()
