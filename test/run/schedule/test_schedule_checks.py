"""The sizes and indices that scheduled code checks at run time."""

import numpy as np
import pytest
from support.schedule_cases import check, numbers
from support.tensor_builder import Builder
from support.tensor_programs import Generator, dims


def test_checked_gather(run):
    generator = Generator(0)
    table = numbers(generator, (9, 40))
    picks = generator.argument(np.array([8, 0, 3]), [True])
    body = [
        "%row = arith.index_cast %a0 : i64 to index",
        "%column = linalg.index 1 : index",
        f"%exists = arith.cmpi ult, %a0, {generator.constant(9, picks.dtype)} : i64",
        'cf.assert %exists, "no such row"',
        f"%r = tensor.extract {table.name}[%row, %column] : {table.type}",
    ]
    results = [generator.mapped([picks], [dims([0])], body, table.array[picks.array])]
    check(run, generator, results)
    picks.array[1] = 1 << 40
    with pytest.raises(AssertionError, match=r"error: .*no such row"):
        check(run, generator, results)


@pytest.mark.parametrize(
    ("op", "flags", "message"),
    [
        (
            "tensor.concat dim(0) %a, %b : (!t, !t) -> !t",
            ["--check-bounds=false"],
            "dimension 1 of operand 1",
        ),
        (
            "tensor.insert_slice %b into %a[0, 0] [%n, %n] [1, 1] : !t into !t",
            [],
            "source of another size in dimension 1",
        ),
        (
            "tensor.expand_shape %row [[0, 1]] output_shape [%n, %n] : tensor<?xf32> into !t",
            [],
            "sizes that do not make up dimension 0",
        ),
    ],
)
def test_sizes_that_disagree_at_run_time(run, op, flags, message):
    source = f"""
    !t = tensor<?x?xf32>
    func.func @f(%a: !t, %b: !t, %row: tensor<?xf32>, %n: index) -> !t {{
      %0 = {op}
      return %0 : !t
    }}"""

    def call(width):
        a, b = np.ones((4, 4), "float32"), np.ones((4, width), "float32")
        return run(source, a, b, b.ravel(), np.int64(4), flags=flags)[0]

    assert (call(4) == 1).all()
    with pytest.raises(AssertionError, match=f"error: .*{message}"):
        call(3)


@pytest.mark.parametrize("index", ["d0 + 2 - d1", "8 - d0 - d1"])
def test_an_index_that_falls_is_checked_at_both_ends(run, index):
    def call(length, outputs):
        builder = Builder()
        x = builder.argument(np.arange(length, dtype="int32"), [True])
        taps = builder.argument(np.ones(3, "int32"), [False])
        start = builder.argument(np.zeros(outputs, "int32"), [True])
        body = ["%r = arith.addi %a0, %a2 : i32", "linalg.yield %r : i32"]
        sums = 3 * np.arange(1, outputs + 1, dtype="int32")[:: 1 if index[0] == "d" else -1]
        check(run, builder, builder.generic(2, [x, taps], [start], maps, body, [sums]))

    maps = [[index], ["d1"], ["d0"]]
    call(9, 7)
    for sizes in ((8, 7), (9, 8)):
        with pytest.raises(AssertionError, match="dimension 0 of operand 0"):
            call(*sizes)
