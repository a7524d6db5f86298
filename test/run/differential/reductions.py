"""Ways to make a program smaller. The interpreter refuses those that make it invalid."""

import itertools
import re

from .programs import Program

NAME = re.compile(r"%\w+")
# The ops that have results and yet act, or that hold other ops.
MAY_ACT = re.compile(r"scf\.|affine\.(for|if|parallel)|func\.|atomic|alloc|materialize")


def without_a_step(program):
    return [Program(program.seed, program.target, program.omitted | {x}) for x in program.labels]


def unnamed_ops(source):
    """The first line of each op whose results nothing names, and the source without that op."""
    lines = source.splitlines(keepends=True)
    for start, line in enumerate(lines):
        depths = itertools.accumulate(each.count("{") - each.count("}") for each in lines[start:])
        end = start + 1 + next((n for n, depth in enumerate(depths) if depth <= 0), 0)
        rest = "".join(lines[:start] + lines[end:])
        results = NAME.findall(line.partition(" = ")[0]) if " = " in line else []
        if not set(results) & set(NAME.findall(rest)):
            yield line.strip(), rest


def without_an_op(program):
    return [program.with_source(rest) for _, rest in unnamed_ops(program.source)]


def without_unused_ops(program):
    source = rest = program.source
    while rest:
        source, ops = rest, unnamed_ops(rest)
        rest = next((r for op, r in ops if op.startswith("%") and not MAY_ACT.search(op)), None)
    return program.with_source(source)
