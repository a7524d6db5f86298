"""The command `pleat` of an installed package, which hands its process to the compiler."""

import os
import signal
import sys


def main() -> None:
    program = os.environ.get("PLEAT_COMPILER") or os.path.dirname(__file__) + "/bin/pleat"
    # The compiler imports a model with this Python.
    os.environ.setdefault("PLEAT_PYTHON", sys.executable)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(program, ["pleat", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"error: cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
