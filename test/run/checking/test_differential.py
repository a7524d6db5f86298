"""A sample of what fuzz_programs.py runs, and proof that it would notice a fault."""

import numpy as np
import pytest
from differential import plans
from differential.compilers import Pleat
from differential.coverage import missing_ops
from differential.judge import AGREEMENTS, FAULTS, compiler_of, judge, shrink
from differential.programs import (
    BATCH,
    FIRST_PLANNED,
    LARGE,
    MACHINES,
    PLANNED_BATCH,
    Call,
    Program,
    batch_of,
    flags_for,
    kind_of,
)
from support.sampling import rarely


def check(build, programs):
    verdicts = judge(build, programs)
    pairs = zip(programs, verdicts, strict=True)
    assert not [(program.seed, verdict) for program, verdict in pairs if verdict.outcome in FAULTS]
    return sum(verdict.outcome in AGREEMENTS for verdict in verdicts) / len(verdicts)


# These differ in threads, `--strict-fp` and `--cpu`.
@pytest.mark.parametrize("batch", range(4))
def test_random_programs_agree_with_the_interpreter(build, batch):
    assert check(build, [Program(batch * BATCH + number) for number in range(BATCH // 2)]) > 0.9


@pytest.mark.parametrize("kind", LARGE)
def test_large_programs_agree_with_the_interpreter(build, kind):
    seeds = (seed for seed in range(100_000) if kind_of(seed) == kind)
    plain = (seed for seed in seeds if flags_for(seed, "native") == ["--target", "native"])
    assert check(build, [Program(next(plain)) for _ in range(5)]) > 0.7


@pytest.mark.parametrize(
    ("target", "batch"), [("native", 2), ("native", 4), ("aarch64-sve", 2), ("vulkan", 2)]
)
def test_random_plans_agree_with_the_interpreter(build, target, batch):
    seeds = batch_of(FIRST_PLANNED + batch * PLANNED_BATCH)[: 10 if target == "native" else 3]
    programs = [Program(seed, target) for seed in seeds]
    assert check(build, programs) > 0.6
    assert any('"plan"' in plans.draw(compiler_of(build), program) for program in programs)


@pytest.mark.parametrize(
    "target", ["vulkan", *rarely(*sorted(set(MACHINES) - {"native", "vulkan"}))]
)
def test_random_programs_agree_on_other_targets(build, target):
    assert check(build, [Program(number, target) for number in range(10)]) > 0.5


def test_a_few_programs_have_most_ops(build):
    missing = missing_ops(build, map(Program, range(1500)))
    assert "vector.print" in missing
    assert not [op for op in missing if op.startswith(("cf.", "func.", "scf.", "tensor."))]
    assert len(missing) < 90


def program_of(body):
    program = Program(0)
    program.source = f"""func.func @main(%x: tensor<2xf32>, %i: index) -> tensor<2xf32> {{
      {body} : tensor<2xf32>
      return %y : tensor<2xf32>
    }}"""
    program.arguments = [np.float32([-0.0, 1]), np.array(2)]
    program.has_mistake = False
    program.plain = Call(program.source, program.arguments, [])
    program.result_types, program.expected, program.memory = [np.dtype("float32")], None, None
    return program


def spoil(monkeypatch, replacements):
    """Makes the compiler see another program than the interpreter does."""

    def compile_spoiled(self, library, flags, compile_plainly=Pleat.compile):
        source = self.folder / "programs.mlir"
        for old, new in replacements.items():
            source.write_text(source.read_text().replace(old, new))
        compile_plainly(self, library, flags)

    monkeypatch.setattr(Pleat, "compile", compile_spoiled)


def test_each_fault_is_laid_at_its_program(build, monkeypatch):
    spoil(monkeypatch, {"absf": "ceil", "sqrt": "none", "%x[%i]": "%x[%zero]"})
    constants = "%one = arith.constant 1.0 : f32 %zero = arith.constant 0 : index"
    outcomes = {
        "%y = math.absf %x": "differ",
        "%y = math.floor %x": "agree",
        "%y = math.sqrt %x": "pleat fails",
        f"{constants} %y = tensor.insert %one into %x [%i]": "agree on an error",
        f"{constants} %y = tensor.insert %one into %x[%i]": "misses an error",
    }
    verdicts = judge(build, list(map(program_of, outcomes)))
    assert [verdict.outcome for verdict in verdicts] == list(outcomes.values())
    assert "at [0] it is -0.0, not 0.0" in verdicts[0].detail


def test_shrinking_keeps_the_fault(build, monkeypatch):
    spoil(monkeypatch, {"arith.subi": "arith.addi"})
    programs = [p for p in map(Program, range(BATCH)) if p.kind == "scalars" and "subi" in p.source]
    pairs = zip(programs, judge(build, programs), strict=True)
    large = max(
        (p for p, verdict in pairs if verdict.outcome == "differ"), key=lambda p: len(p.labels)
    )
    small, verdict = shrink(build, large)
    assert verdict.outcome == "differ"
    assert "arith.subi" in small.source
    assert len(small.source) < len(large.source) / 2
