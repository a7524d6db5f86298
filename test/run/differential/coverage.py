"""What a set of programs leaves untried."""

import re
import subprocess
from pathlib import Path

# The folders of MLIR's headers that declare the ops of the input dialects.
DIALECTS = """Affine Arith Bufferization Complex ControlFlow Func Index Linalg Math MemRef SCF Tensor
    UB Vector"""
DECLARATION = re.compile(r'getOperationName\(\) \{\s*return (?:::llvm::StringLiteral\()?"([\w.]+)"')


def declared_ops(build):
    tools = Path((build / "test" / "llvm-tools-dir").read_text())
    folders = (tools.parent / "include/mlir/Dialect" / name / "IR" for name in DIALECTS.split())
    headers = (header for folder in folders for header in folder.glob("*.h*"))
    return {name for header in headers for name in DECLARATION.findall(header.read_text())}


def missing_ops(build, programs):
    """MLIR reads the programs, so that implied terminators count."""
    source = "".join(program.renamed(f"_{program.seed}") for program in programs)
    command = [build / "bin" / "pleat-opt", "--print-op-stats=json", "-o", "/dev/null"]
    done = subprocess.run(command, input=source, text=True, capture_output=True, check=True)
    return sorted(declared_ops(build) - set(re.findall(r'"([\w.]+)" *:', done.stderr)))
