"""Loops, branches and calls, which carry values of any kind around further steps."""

from support.tensor_builder import listed

from ..expressions import bits
from .values import BOOL, INDEX, declared, scalar, typed, types_of
from .writer import rule


def carried(w, counts=(1, 1, 2, 2, 3)):
    """Values to pass on, often of one type, so that they can trade places."""
    values = []
    for _ in range(w.choice(counts)):
        if values and w.chance(0.2):
            values.append(w.choice(values))
            continue
        again = values and w.chance(0.6)
        values.append(w.get(values[-1].type) if again else w.some(w.choice(w.profile.carried)))
    return values


def alike(w, values):
    return [w.get(value.type) for value in values]


def parameters(w, values):
    return [w.value(value.type) for value in values]


def bound(parameters, values):
    return listed(f"{p} = {value}" for p, value in zip(parameters, values, strict=True))


def region(w, results, *arguments, end="scf.yield"):
    """Fills a region and closes it."""
    with w.scope(*arguments):
        w.steps()
        w.leave(f"{end} {typed(alike(w, results))}")
    w.write("}")


def loop_bounds(w, element, is_unsigned):
    """The start, the end and the step. Narrow counters use the whole range of their type."""
    trips = w.choice([0, 1, 2, 2, 2, 3, 3, 3, 4, 5])
    if element == "index" or w.chance(0.3):
        start, step = w.choice([0, 0, 0, 1, 2, -2 * (not is_unsigned)]), w.choice([1, 1, 1, 2, 3])
        return start, max(start + trips * step - w.between(0, step - 1), min(start, 0)), step
    half = 1 << bits(element) - 1
    low, high = (0, 2 * half - 1) if is_unsigned else (-half, half - 1)
    start, end = sorted(
        w.choice([low, high, w.between(low, high), w.between(low, high)]) for _ in "ab"
    )
    step = min(max(-(-(end - start) // max(trips, 1)), 1), half - 1)
    return (start, end, step) if trips else (end, start, step)


def counter_for(w, element, start, end, step):
    steps = range(start, end, step)
    return w.value(scalar(element), span=(start, steps[-1] if steps else start))


@rule(control=8)
def loop(w):
    inits = carried(w)
    element = w.choice("index " * 8 + "i8 i8 i16 i32 i64")
    is_unsigned = w.chance(0.15)
    numbers = loop_bounds(w, element, is_unsigned)
    start, end, step = (w.symbol(number, element) for number in numbers)
    counter, inner = counter_for(w, element, *numbers), parameters(w, inits)
    head = f"scf.for {'unsigned ' * is_unsigned}{counter} = {start} to {end} step {step}"
    text = f"{head} iter_args({bound(inner, inits)}) -> ({types_of(inits)}) : {element} {{"
    results = w.begin([init.type for init in inits], text)
    region(w, results, counter, *inner)
    w.show(*results)


@rule(control=1)
def affine_loop(w):
    inits, (start, end, step) = carried(w), loop_bounds(w, "index", False)
    counter, inner = counter_for(w, "index", start, end, step), parameters(w, inits)
    head = f"affine.for {counter} = {start} to {w.choice([end, w.hidden(end)])} step {step}"
    text = f"{head} iter_args({bound(inner, inits)}) -> ({types_of(inits)}) {{"
    results = w.begin([init.type for init in inits], text)
    region(w, results, counter, *inner, end="affine.yield")
    w.show(*results)


@rule(control=7)
def while_loop(w):
    """The condition passes on any values, which need not be those that the loop began with."""
    inits, kind = carried(w), scalar(w.choice("index index i32 i8"))
    trips = w.between(0, 3)
    zero, one, end = w.constant(kind, 0), w.constant(kind, 1), w.symbol(trips, kind.element)
    count, before = w.value(kind, span=(0, trips)), parameters(w, inits)
    head = len(w.lines)
    with w.scope(count, *before):
        test = w.define(BOOL, f"arith.cmpi {w.choice('slt ne ult')}, {count}, {end} : {kind}")
        w.steps((0, 0, 1, 1, 2))
        if w.chance(0.5):
            w.step("choices")
        passed = alike(w, inits) if w.chance(0.5) else carried(w, (1, 2, 3))
        w.leave(f"scf.condition({test}) {typed([*passed, count])}")
    now, after = w.value(kind, span=(0, max(trips - 1, 0))), parameters(w, passed)
    w.write(f"}} do {{ ^bb0({declared([*after, now])}):")
    with w.scope(now, *after):
        w.steps()
        following = w.emit(kind, f"arith.addi {now}, {one} : {kind}")
        w.leave(f"scf.yield {typed([*alike(w, inits), following])}")
    w.write("}")
    types = f"({types_of([*inits, zero])}) -> ({types_of([*passed, zero])})"
    text = f"scf.while ({bound([*before, count], [*inits, zero])}) : {types} {{"
    *results, _ = w.begin([value.type for value in [*passed, zero]], text)
    w.lines.insert(head, w.lines.pop())
    w.show(*results)


@rule(control=6, choices=4)
def branch(w):
    types = [value.type for value in carried(w, (0, 1, 1, 1, 2, 2, 3))]
    arrow = f" -> ({listed(types)})" * bool(types)
    if w.chance(0.9):
        op, head = "scf", str(w.condition())
    else:
        test = w.choice(["a - b >= 0", "a - b == 0", "a mod 2 == 0, b - 1 >= 0", "a * 2 - 3 >= 0"])
        operands = listed(w.symbol(w.between(-1, 3)) for _ in "ab")
        op, head = "affine", f"affine_set<()[a, b] : ({test})>()[{operands}]"
    results = w.begin(types, f"{op}.if {head}{arrow} {{")
    region(w, results, end=f"{op}.yield")
    if results or w.chance(0.5):
        w.write("else {")
        region(w, results, end=f"{op}.yield")
    w.show(*results)


@rule(control=2)
def switch(w):
    types = [value.type for value in carried(w)]
    key = w.position(3) if w.chance(0.9) else w.symbol(w.choice([-1, (1 << 32) + 1]))
    results = w.begin(types, f"scf.index_switch {key} -> {listed(types)}")
    for head in [*(f"case {n}" for n in w.subset(range(3))[:2]), "default"]:
        w.write(f"{head} {{")
        region(w, results)
    w.show(*results)


@rule(control=3, choices=1)
def select(w):
    [x] = carried(w, (1,))
    y, test = w.get(x.type), w.condition()
    w.define(x.type, f"arith.select {test}, {x}, {y} : RESULT")


def jump(target, values):
    return f"{target}({typed(values)})" if values else target


def fork(w, targets):
    if len(targets) == 2 and w.chance(0.8):
        return w.write(f"cf.cond_br {w.condition()}, {listed(targets)}")
    cases = [f"{number}: {target}" for number, target in enumerate(targets[1:])]
    key = w.symbol(w.between(0, 2), "i32")
    return w.write(f"cf.switch {key.typed}, [{listed([f'default: {targets[0]}', *cases])}]")


def diamond(w):
    """Branches that meet again, of which some go straight there."""
    values, join, arms, targets = carried(w), w.name("^"), [], []
    for _ in range(w.choice([2, 2, 2, 3])):
        passed = alike(w, values)[: w.choice([0, 3])]
        is_direct = len(passed) == len(values) and w.chance(0.4)
        if not is_direct:
            arms.append((w.name("^"), parameters(w, passed)))
        targets.append(jump(join if is_direct else arms[-1][0], passed))
    fork(w, targets)
    # No branch leads to this one.
    arms += [(w.name("^"), [])] * w.chance(0.1)
    for block, arguments in arms:
        w.write(f"{block}({declared(arguments)}):")
        with w.scope(*arguments):
            w.steps()
            w.leave(f"cf.br {jump(join, alike(w, values))}")
    joined = parameters(w, values)
    w.write(f"{join}({declared(joined)}):")
    w.show(*joined)


def cycle(w):
    inits, trips = carried(w), w.between(0, 3)
    head, body, done = w.name("^"), w.name("^"), w.name("^")
    zero, one, end = w.constant(INDEX, 0), w.constant(INDEX, 1), w.symbol(trips)
    w.write(f"cf.br {jump(head, [*inits, zero])}")
    count, inner = w.value(INDEX, span=(0, trips)), parameters(w, inits)
    w.write(f"{head}({declared([*inner, count])}):")
    w.show(count, *inner)
    test = w.emit(BOOL, f"arith.cmpi slt, {count}, {end} : index")
    w.write(f"cf.cond_br {test}, {body}, {done}")
    w.write(f"{body}:")
    with w.scope():
        w.steps()
        following = w.emit(INDEX, f"arith.addi {count}, {one} : index")
        w.leave(f"cf.br {jump(head, [*alike(w, inits), following])}")
    w.write(f"{done}:")


def exits(w, results, terminator):
    """Ends a region that may have blocks, perhaps in two places."""
    if w.chance(0.8):
        w.steps()
        return w.leave(f"{terminator} {typed(alike(w, results))}")
    blocks, endings = [w.name("^"), w.name("^")], w.endings
    fork(w, blocks)
    for block in blocks:
        w.write(f"{block}:")
        with w.scope():
            w.endings += endings
            w.steps()
            w.leave(f"{terminator} {typed(alike(w, results))}")
    return None


@rule(control=4)
def blocks(w):
    if w.may_branch and w.chance(0.6):
        return w.choice([diamond, cycle])(w)
    types = [value.type for value in carried(w)]
    attribute = " no_inline" * w.chance(0.2)
    results = w.begin(types, f"scf.execute_region -> ({listed(types)}){attribute} {{")
    with w.scope(may_branch=True):
        if w.chance(0.7):
            w.choice([diamond, cycle])(w)
        exits(w, results, "scf.yield")
    w.write("}")
    return w.show(*results)


def recur(w, callee, depth, inner, results):
    """The body of a function that calls itself `depth` times. CAPTURED stands for more operands."""
    zero, one = w.constant(INDEX, 0), w.constant(INDEX, 1)
    test = w.emit(BOOL, f"arith.cmpi sgt, {depth}, {zero} : index")
    types = [result.type for result in results]
    merged = w.begin(types, f"scf.if {test} -> ({listed(types)}) {{")
    with w.scope():
        w.steps((0, 1, 1))
        less = w.emit(INDEX, f"arith.subi {depth}, {one} : index")
        operands = [*alike(w, inner), less]
        signature = f"({types_of(operands)}{callee}_TYPES) -> ({listed(types)})"
        w.show(
            *w.begin(types, f"func.call {callee}({listed(operands)}{callee}_NAMES) : {signature}")
        )
        w.steps((0, 0, 1))
        w.leave(f"scf.yield {typed(alike(w, results))}")
    w.write("} else {")
    region(w, results)
    w.leave(f"func.return {typed(merged)}")


@rule(control=6)
def call(w):
    """Writes a function around further steps. What those use from outside becomes a parameter."""
    operands = carried(w)
    models = operands if w.chance(0.5) else carried(w)
    callee, is_recursive = w.name("@"), w.chance(0.25)
    outside = set(w.values)
    inner, depth = parameters(w, operands), [w.value(INDEX, span=(0, 2))] * is_recursive
    lines, w.lines, visible = w.lines, [], w.visible
    w.visible = [value for value in visible if w.chance(0.2)]
    with w.scope(*depth, *inner, may_branch=True):
        if is_recursive:
            recur(w, callee, *depth, inner, models)
        else:
            exits(w, models, "func.return")
    body, w.lines, w.visible = "\n".join(w.lines), lines, visible
    captured = [v for v in w.named_in(body) if v.name in outside or v in w.arguments]
    body = body.replace(f"{callee}_NAMES", "".join(f", {value}" for value in captured))
    body = body.replace(f"{callee}_TYPES", "".join(f", {value.type}" for value in captured))
    all_inner = [*inner, *depth, *captured]
    attributes = "attributes {no_inline} " * w.chance(0.7)
    head = f"func.func private {callee}({declared(all_inner)}) -> ({types_of(models)})"
    w.definitions.append(f"{head} {attributes}{{\n{body}\n}}")
    signature = f"({types_of(all_inner)}) -> ({types_of(models)})"
    for number in range(w.choice([1, 1, 2])):
        operands = alike(w, operands) if number else operands
        given = listed([*operands, *(w.symbol(w.between(0, 2)) for _ in depth), *captured])
        op = f"func.call {callee}"
        if w.chance(0.1):
            w.write(f"{(pointer := w.name())} = func.constant {callee} : {signature}")
            op = f"func.call_indirect {pointer}"
        w.show(*w.begin([model.type for model in models], f"{op}({given}) : {signature}"))


@rule(control=1)
def parallel_sum(w):
    kind = scalar(w.choice("i32 i64 i8"))
    init, numbers = w.get(kind), [loop_bounds(w, "index", False) for _ in range(w.between(1, 2))]
    counters = [counter_for(w, "index", *bounds) for bounds in numbers]
    is_affine = w.chance(0.3)
    op = w.choice("addi muli ori andi" + " maxsi minui" * (not is_affine))
    starts, ends, steps = (
        listed(n if is_affine else w.symbol(n) for n in each) for each in zip(*numbers, strict=True)
    )
    head = f"({listed(counters)}) = ({starts}) to ({ends}) step ({steps})"
    text = (
        f'affine.parallel {head} reduce ("{op}")'
        if is_affine
        else f"scf.parallel {head} init ({init})"
    )
    [result] = w.begin([kind], f"{text} -> ({kind}) {{")
    with w.scope(*counters, is_parallel=True):
        w.define(kind, f"arith.index_cast {counters[-1]} : index to RESULT")
        w.steps()
        term, (a, b, c) = w.get(kind), parameters(w, [init] * 3)
        combine = f"{c} = arith.{op} {a}, {b} : {kind}"
        reduce = f"{{ ^bb0({declared([a, b])}): {combine} scf.reduce.return {c.typed} }}"
        w.leave(f"affine.yield {term.typed}" if is_affine else f"scf.reduce({term.typed}) {reduce}")
    w.write("}")
    w.show(result)


@rule(control=1)
def scoped(w):
    types = [value.type for value in carried(w)]
    results = w.begin(types, f"memref.alloca_scope -> ({listed(types)}) {{")
    region(w, results, end="memref.alloca_scope.return")
    w.show(*results)


@rule(scalars=1)
def assertion(w):
    """A test that holds, but for a reckless program, and a branch that is never taken."""
    number = w.between(0, 3)
    x, limit = w.symbol(number), w.hidden(number - 1) if w.errs() else w.symbol(number)
    test = w.emit(BOOL, f"arith.cmpi sle, {x}, {limit} : index")
    if w.recklessness or not w.may_branch or w.chance(0.6):
        return w.write(f'cf.assert {test}, "too large"')
    onward, never = w.name("^"), w.name("^")
    return w.write(f"cf.cond_br {test}, {onward}, {never} {never}: ub.unreachable {onward}:")
