"""Runs a test in its own interpreter and folder, so that a crash or a hang is a plain failure."""

import contextlib
import functools
import inspect
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

SECONDS = 120
SKIPPED = 77
BUILD = Path(os.environ.get("PLEAT_BUILD", Path(__file__).parents[2] / "build")).resolve()
COMPILER = str(BUILD / "bin" / "pleat")
SCALE = """func.func @scale(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""
CHILD = """import pytest, {module}
try:
    {module}.{name}.__wrapped__(**{arguments!r})
except pytest.skip.Exception as reason:
    print(reason)
    raise SystemExit({skipped})
"""


def isolated(test=None, /, **variables):
    """The keywords are environment variables. A test takes no fixtures, and only literals."""
    if test is None:
        return functools.partial(isolated, **variables)

    @functools.wraps(test)
    def run(**arguments):
        file = Path(inspect.getfile(test)).resolve()
        code = CHILD.format(
            module=file.stem, name=test.__name__, arguments=arguments, skipped=SKIPPED
        )
        with (
            tempfile.TemporaryDirectory() as folder,
            tempfile.TemporaryFile("w+", errors="replace") as log,
        ):
            env = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith(("OMP_", "GOMP_"))
            }
            env |= {
                "PLEAT_COMPILER": COMPILER,
                "PLEAT_CACHE_DIR": f"{folder}/cache",
                "OPENBLAS_NUM_THREADS": "1",
            }
            env |= {
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, [file.parent, *sys.path])),
                **variables,
            }
            words = [sys.executable, "-B", "-c", code]
            child = subprocess.Popen(
                words, cwd=folder, env=env, stdout=log, stderr=log, process_group=0
            )
            try:
                status = child.wait(SECONDS)
                ending = (
                    f"died of {signal.Signals(-status).name}"
                    if status < 0
                    else f"exit status {status}"
                )
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                status, ending = child.wait(), f"no answer in {SECONDS} s"
            log.seek(0)
            if status == SKIPPED:
                pytest.skip(log.read().strip())
            if status:
                pytest.fail(f"{ending}\n{log.read()}", pytrace=False)

    return run


def or_refused(*errors):
    """The block must either hold or raise one of these."""
    return contextlib.suppress(*errors)


def command(*words, **options):
    """Runs the compiler, which may succeed or refuse but not crash, and gives its exit status."""
    status = subprocess.run([COMPILER, *words], check=False, **options).returncode
    assert status in (0, 1, 2), f"the compiler ended with {status}"
    return status


def build(program, output, *options):
    assert command("compile", "-", "-o", output, *options, input=program.encode()) == 0


def cc(source, output, *options):
    """Compiles C, and gives the absolute path of the result."""
    words = ["cc", "-w", "-x", "c", "-", "-x", "none", "-o", output, *options]
    subprocess.run(words, input=source.encode(), check=True)
    return os.path.abspath(output)


def c_library(source, output, *options):
    return cc(source, output, "-shared", "-fPIC", "-fno-builtin", *options)
