"""What a set of programs leaves untried."""

import re
import subprocess

# These have random tests of their own.
OWN_DIALECTS = ("abstract", "compute", "kernel", "lanes", "registers")


def run(build, tool, *words, **options):
    command = [build / "bin" / tool, *words]
    return subprocess.run(command, text=True, capture_output=True, check=True, **options)


def missing_ops(build, programs):
    """MLIR reads the programs, so that implied terminators count."""
    listing = run(build, "pleat-reference", "--list-ops").stdout
    source = "".join(program.renamed(f"_{program.seed}") for program in programs)
    counts = run(
        build, "pleat-opt", "--print-op-stats=json", "-o", "/dev/null", input=source
    ).stderr
    ops = {op for op in listing.split()[::2] if op.partition(".")[0] not in OWN_DIALECTS}
    return sorted(ops - set(re.findall(r'"([\w.]+)" *:', counts)))


def idle_rewrites(build, log):
    """The borrowed rewrites that no compiler with this PLEAT_REWRITE_LOG has applied."""
    fired = set(log.read_text().splitlines()) if log.exists() else set()
    return [
        name for name in run(build, "pleat", "rewrites").stdout.splitlines() if name not in fired
    ]
