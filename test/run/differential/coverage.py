"""What a set of programs leaves untried."""

import re
import subprocess

from .reference import executed_ops

# These have random tests of their own.
OWN_DIALECTS = ("abstract", "array", "compute", "kernel", "lanes", "registers")


def run(build, tool, *words):
    command = [build / "bin" / tool, *words]
    return subprocess.run(command, text=True, capture_output=True, check=True)


def missing_ops(build, programs):
    """The ops that none of the programs defines at its top level, or runs in the interpreter."""
    listing = run(build, "pleat-reference", "--list-ops").stdout
    ops = {op for op in listing.split()[::2] if op.partition(".")[0] not in OWN_DIALECTS}
    for program in programs:
        ops -= {*executed_ops(build, program), *re.findall(r"^[\w.]+", program.source, re.M)}
    return sorted(ops)


def idle_rewrites(build, log):
    """The borrowed rewrites that no compiler with this PLEAT_REWRITE_LOG has applied."""
    fired = set(log.read_text().splitlines()) if log.exists() else set()
    listed = run(build, "pleat", "rewrites").stdout.splitlines()
    # The interpreter has no `tosa`, whose lowering is tested against NumPy.
    return [name for name in listed if name not in fired and not name.startswith("tosa-")]
