"""A sample of what fuzz_programs.py runs, and proof that it would notice a fault."""

import numpy as np
import pytest
from differential.compilers import Pleat
from differential.judge import judge
from differential.programs import BATCH, MACHINES, Program
from sampling import rarely


# These differ in threads, `--strict-fp` and `--cpu`.
@pytest.mark.parametrize("batch", [6, 11, 18, 22])
def test_random_programs_agree_with_stock_mlir(build, batch):
    programs = [Program(batch * BATCH + number) for number in range(20)]
    for program, verdict in zip(programs, judge(build, programs), strict=True):
        assert verdict.outcome in ("agree", "agrees with NumPy alone"), (program.seed, verdict)


@pytest.mark.parametrize(
    "target", ["vulkan", *rarely(*sorted(set(MACHINES) - {"native", "vulkan"}))]
)
def test_random_programs_agree_on_other_targets(build, target):
    programs = [Program(number, target) for number in range(6)]
    for program, verdict in zip(programs, judge(build, programs), strict=True):
        assert verdict.outcome in ("agree", "agrees with NumPy alone"), (program.seed, verdict)


def program_of(op):
    program = Program(0)
    program.source = f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
      %y = {op} %x : tensor<2xf32>
      return %y : tensor<2xf32>
    }}"""
    program.arguments = [np.array([-0.0, 1], "float32")]
    program.result_types, program.expected, program.memory = [(np.dtype("float32"), 1)], None, None
    return program


def test_each_fault_is_laid_at_its_program(build, monkeypatch):
    def compile_spoiled(self, library, flags, compile_plainly=Pleat.compile):
        source = self.folder / "programs.mlir"
        text = source.read_text()
        source.write_text(text.replace("math.absf", "math.ceil").replace("math.sqrt", "math.none"))
        compile_plainly(self, library, flags)

    monkeypatch.setattr(Pleat, "compile", compile_spoiled)
    verdicts = judge(build, list(map(program_of, ["math.absf", "math.floor", "math.sqrt"])))
    assert [verdict.outcome for verdict in verdicts] == ["differ", "agree", "pleat fails"]
    assert "at [0] it is -0.0, not 0.0" in verdicts[0].detail
