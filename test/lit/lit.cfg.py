"""FileCheck tests on the IR. Run as `lit -D build=build test/lit`."""

import os
from pathlib import Path

import lit.formats

build = Path(lit_config.params.get("build", "build")).resolve()  # noqa: F821
settings = config  # noqa: F821
settings.name = "Pleat"
settings.suffixes = [".mlir"]
settings.test_format = lit.formats.ShTest()
settings.test_exec_root = str(build / "test" / "lit")
llvm_tools = (build / "test" / "llvm-tools-dir").read_text()
settings.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm_tools, os.environ["PATH"]])
settings.substitutions.append(("%plugin", str(build / "lib" / "PleatPlugin.so")))
