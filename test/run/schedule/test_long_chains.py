"""Programs of very many ops."""

import numpy as np
from support.schedule_cases import check, numbers
from support.tensor_builder import Builder
from support.tensor_programs import Generator


def test_long_chain_of_reshapes_that_do_not_cancel(run):
    generator = Generator(0)
    x = numbers(generator, (6, 10))
    for _ in range(120):
        x = generator.transpose(x)
        x = generator.collapse(x)
        text = f"tensor.expand_shape {x.name} [[0, 1]] output_shape [6, 10] : {x.type} into RESULT"
        x = generator.emit(x.array.reshape(6, 10), [False, False], text)
    check(run, generator, [x])


def test_long_chain_of_updates_between_many_groups(run):
    builder = Builder()
    x = builder.argument(np.arange(60, dtype="int32").reshape(6, 10), [False, False])
    for step in range(200):
        source, target = step % 5, step % 5 + 1
        text = f"tensor.extract_slice {x.name}[{source}, 0] [1, 10] [1, 1] : {x.type} to RESULT"
        row = builder.emit(x.array[source], [False], text)
        row = builder.emit(row.array * 2, [False], f"arith.addi {row.name}, {row.name} : RESULT")
        array = x.array.copy()
        array[target] = row.array
        text = f"tensor.insert_slice {row.name} into {x.name}[{target}, 0] [1, 10] [1, 1]"
        x = builder.emit(array, x.dynamic, f"{text} : {row.type} into RESULT")
    check(run, builder, [x])


def test_long_chain_of_dynamic_shapes(run):
    builder = Builder()
    x = step = builder.argument(np.arange(6, dtype="int32").reshape(2, 3), [True, True])
    for _ in range(600):
        text = f"arith.addi {x.name}, {step.name} : RESULT"
        x = builder.emit(x.array + step.array, x.dynamic, text)
    check(run, builder, [x])
