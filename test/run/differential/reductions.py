"""Ways to make a program smaller. The interpreter refuses those that make it invalid."""

import re

from .programs import Program

NAME = re.compile(r"%\w+")
MAY_ACT = re.compile(r"memref|call|assert")
CONTINUATION = re.compile(r" *(else|case|default)\b")


def without_a_step(program):
    return [Program(program.seed, program.target, program.omitted | {x}) for x in program.labels]


def end_of_op(lines, start):
    depth = 0
    for end, line in enumerate(lines[start:], start + 1):
        depth += line.count("{") - line.count("}")
        if depth <= 0 and not CONTINUATION.match("".join(lines[end : end + 1])):
            break
    return end


def unnamed_ops(source):
    """The text of each op whose results nothing names, and the source without that op."""
    lines = source.splitlines(keepends=True)
    for start, line in enumerate(lines):
        end = end_of_op(lines, start)
        rest = "".join(lines[:start] + lines[end:])
        results = NAME.findall(line.partition(" = ")[0]) if " = " in line else []
        if not set(results) & set(NAME.findall(rest)):
            yield "".join(lines[start:end]).strip(), rest


def without_an_op(program):
    return [program.with_source(rest) for _, rest in unnamed_ops(program.source)]


def without_unused_ops(program):
    source = rest = program.source
    while rest:
        source, ops = rest, unnamed_ops(rest)
        rest = next((r for op, r in ops if op.startswith("%") and not MAY_ACT.search(op)), None)
    return program.with_source(source)
