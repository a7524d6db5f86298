"""Arithmetic on scalars, vectors and tensors. Folds look at two or three related ops, with
constants and repeated operands, so each rule writes a short chain from one family."""

from support.tensor_builder import listed

from ..expressions import COMPLEXES, FLOAT_TESTS, FLOATS, INTEGER_TESTS, bits, part
from .values import BOOL, INDEX, scalar
from .writer import rule

INTEGER_FAMILIES = [
    "addi subi",
    "addi subi muli",
    "andi ori xori",
    "maxsi minsi maxui minui",
    "muli divsi divui remsi remui ceildivsi ceildivui floordivsi",
    "shli shrsi shrui andi",
    "addui_extended mulsi_extended mului_extended muli",
    "math.absi math.ctlz math.cttz math.ctpop math.ipowi subi",
]
INDEX_FAMILIES = [
    "index.add index.sub index.mul",
    "index.and index.or index.xor index.shl index.shrs index.shru",
    "index.maxs index.maxu index.mins index.minu",
    "index.divs index.divu index.rems index.remu index.ceildivs index.ceildivu index.floordivs",
]
FLOAT_FAMILIES = [
    "addf subf negf",
    "addf subf mulf divf negf",
    "mulf divf negf remf math.fma math.sqrt",
    "maximumf minimumf maxnumf minnumf negf",
    "math.absf math.floor math.ceil math.trunc math.round math.roundeven math.copysign negf",
]
INEXACT = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10
    log1p log2 powf rsqrt sin sincos sinh tan tanh fpowi"""
INEXACT_COMPLEX = (
    "abs angle atan2 cos div exp expm1 log log1p pow powi rsqrt sign sin sqrt tan tanh"
)
BINARY_FUNCTIONS = {"copysign", "ipowi", "atan2", "powf", "pow", "div", "add", "sub", "mul"}
WIDTHS = "i1 i8 i8 i16 i16 i32 i32 i64 index index"


def is_real(type):
    return type.element not in COMPLEXES


def subject(w, fits=is_real):
    return w.some(w.choice(w.profile.computed), fits)


def partner(w, x, nearby):
    roll = w.random.random()
    alike = [value for value in nearby if value.type == x.type]
    if roll < 0.4:
        return w.constant(x.type)
    return w.choice(alike) if roll < 0.65 and alike else w.get(x.type)


def binary(w, op, x, y):
    return w.emit(x.type, f"{op if '.' in op else f'arith.{op}'} {x}, {y} : {x.type}")


def divisor(w, y):
    """Not zero, and -1 only as a constant."""
    if w.errs():
        return w.argument(y.type, w.array(y.type) * 0)
    if w.chance(0.6):
        return w.constant(y.type, w.choice([1, 1, 2, 3, 4, 7, 16, -2, -5, 127, -128]))
    return binary(w, "ori", binary(w, "andi", y, w.constant(y.type, -4)), w.constant(y.type, 2))


def shift_count(w, y):
    width = bits(y.type.element)
    if w.chance(0.6):
        return w.constant(y.type, w.choice([0, 1, width - 1, w.between(0, width - 1)]))
    return binary(w, "andi", y, w.constant(y.type, (1 << width.bit_length() - 1) - 1))


def apply(w, op, x, nearby):
    """The results of `op` on `x` and what else it needs, which joins `nearby`."""
    dialect, _, name = (op := op if "." in op else f"arith.{op}").partition(".")
    is_binary = name != "negf" if dialect in ("arith", "index") else name in BINARY_FUNCTIONS
    operands = [x, *(partner(w, x, nearby) for _ in range(2 if name == "fma" else is_binary))]
    operands = w.shuffled(operands) if w.chance(0.4) else operands
    if x.type.is_integer and ("div" in name or "rem" in name):
        operands[1] = divisor(w, operands[1])
    elif name.startswith("sh") or name == "ipowi":
        operands[1] = shift_count(w, operands[1])
    nearby += operands
    types, suffix = [x.type], f" : {x.type}" * (dialect != "index")
    if name in ("fpowi", "powi"):
        power = w.between(-3, 5)
        exponent = (
            w.symbol(power, "i32") if not x.type.shape else w.constant(x.type.of("i32"), power)
        )
        operands, suffix = [x, exponent], f" : {x.type}, {exponent.type}"
    elif name == "addui_extended":
        types, suffix = [x.type, x.type.of("i1")], f" : {x.type}, {x.type.of('i1')}"
    elif name.endswith("extended") or name == "sincos":
        types *= 2
    elif dialect == "complex" and name in ("abs", "angle", "re", "im"):
        types = [scalar(part(x.type.element))]
    elif op in ("arith.addi", "arith.subi", "arith.muli", "arith.shli") and w.chance(0.04):
        suffix = f" overflow<{w.choice('nsw nuw')}>{suffix}"
    return w.begin(types, f"{op} {listed(operands)}{suffix}")


def family_for(w, type):
    if type.element in COMPLEXES:
        return "complex.add complex.sub complex.neg complex.conj complex.mul"
    if type.is_float:
        return w.choice(FLOAT_FAMILIES)
    if type.element == "i1":
        return w.choice(["andi ori xori", "andi ori xori addi subi muli maxsi minui"])
    if type == INDEX and w.chance(0.5):
        return w.choice(INDEX_FAMILIES)
    return w.choice(INTEGER_FAMILIES[:6] if type.element == "index" else INTEGER_FAMILIES)


def chain(w, x, length):
    family, nearby = family_for(w, x.type), [x]
    for _ in range(length):
        results = apply(w, w.choice(family), x, nearby)
        x = w.choice([result for result in results if result.type == x.type])
        if len(results) > 1 and w.chance(0.6):
            w.show(*results)
    return x


def mix(w, values):
    """A cheap function of all the scalars, of the type of the first, which keeps their order."""
    x, *others = values
    for y in others or [w.constant(x.type, w.between(2, 9))]:
        names = "addf subf subf mulf maximumf" if x.type.is_float else "addi subi subi muli xori"
        op = w.choice("complex.add complex.sub" if x.type.element in COMPLEXES else names)
        x = binary(w, op, x, convert(w, y, x.type.element))
    return x


def convert(w, x, element):
    source, sign = x.type.element, w.choice("s s u")
    if source == element:
        return x
    if source in COMPLEXES:
        return convert(w, *apply(w, w.choice("complex.re complex.im"), x, []), element)
    if element in COMPLEXES:
        real = convert(w, x, part(element))
        return w.emit(scalar(element), f"complex.create {real}, {w.get(real.type)} : RESULT")
    if "index" in (source, element):
        if source in FLOATS or element in FLOATS:
            return convert(w, convert(w, x, "i32"), element)
        in_index = x.type.kind == "scalar" and w.chance(0.25)
        op = f"index.cast{sign}" if in_index else "arith.index_cast" + "ui" * (sign == "u")
    elif source in FLOATS and element in FLOATS:
        if bits(source) == bits(element):
            return convert(w, convert(w, x, "f32"), element)
        op = "arith.extf" if bits(element) > bits(source) else "arith.truncf"
    elif source in FLOATS:
        if bits(element) < 8:
            return convert(w, convert(w, x, "i8"), element)
        x = binary(w, "maxnumf", x, w.constant(x.type, -100 * (sign == "s")))
        x, op = binary(w, "minnumf", x, w.constant(x.type, 120)), f"arith.fpto{sign}i"
    elif element in FLOATS:
        op = f"arith.{sign}itofp"
    else:
        op = f"arith.ext{sign}i" if bits(element) > bits(source) else "arith.trunci"
    return w.emit(x.type.of(element), f"{op} {x.typed} to RESULT")


@rule(scalars=14)
def arithmetic(w):
    x = subject(w)
    return bool(x) and w.show(
        chain(w, x, w.choice([1, 2, 2, 3] if not x.type.shape else [1, 1, 2]))
    )


@rule(scalars=8)
def casts(w):
    if not (x := subject(w)):
        return False
    if w.chance(0.3):
        x = w.get(x.type.of(w.choice(WIDTHS)))
    start = x.type.element
    usual = " ".join(FLOATS) if x.type.is_float else WIDTHS + " i4 i24 i128" * (not x.type.shape)
    for _ in range(w.choice([1, 1, 2])):
        x = convert(w, x, w.choice(usual if w.chance(0.8) else f"{WIDTHS} f16 bf16 f32 f64"))
        if w.chance(0.25) and x.type.element not in ("i4", "i24", "i128"):
            x = chain(w, x, 1)
    if w.chance(0.5) or x.type.element in ("i4", "i24", "i128"):
        x = convert(w, x, start)
    return w.show(x)


@rule(scalars=2)
def widened(w):
    """An op on two values that were narrow."""
    if not (x := subject(w, lambda type: type.element in ("i1", "i8", "i16", "i32"))):
        return False
    wide = x.type.of(w.choice([e for e in ("i16", "i32", "i64") if bits(e) > bits(x.type.element)]))
    op = w.choice("extsi extui")
    a, b = (w.emit(wide, f"arith.{op} {v.typed} to RESULT") for v in (x, w.get(x.type)))
    if w.chance(0.3):
        return w.show(compare(w, a, b))
    result = binary(w, w.choice("andi ori xori muli muli addi"), a, b)
    if w.chance(0.5):
        count = w.constant(wide, w.choice([bits(x.type.element), 1]))
        result = convert(w, binary(w, w.choice("shrui shrsi"), result, count), x.type.element)
    return w.show(result)


def compare(w, x, y):
    x, y = w.shuffled([x, y])
    if x.type == INDEX and w.chance(0.4):
        return w.emit(BOOL, f"index.cmp {w.choice(INTEGER_TESTS)}({x}, {y})")
    op, tests = (
        ("cmpf", f"{FLOAT_TESTS} true false") if x.type.is_float else ("cmpi", INTEGER_TESTS)
    )
    return w.emit(x.type.of("i1"), f"arith.{op} {w.choice(tests)}, {x}, {y} : {x.type}")


@rule(scalars=6)
def comparison(w):
    if not (x := subject(w)):
        return False
    nearby = [x, partner(w, x, [x])]
    test = compare(w, *nearby)
    if w.chance(0.25):
        test = binary(w, "xori", test, w.constant(test.type, 1))
    if w.chance(0.3):
        return w.show(test)
    for _ in range(w.choice([1, 1, 2])):
        a, b = w.shuffled([nearby[-1], partner(w, x, nearby)])
        nearby.append(w.emit(x.type, f"arith.select {test}, {a}, {b} : {test.type}, RESULT"))
    return w.show(nearby[-1])


@rule(scalars=1)
def bitcast(w):
    """No float becomes an integer unless it came from one, as the payloads of NaNs are free."""
    if not (x := subject(w, lambda type: type.element in ("i16", "i32", "i64"))):
        return False
    width = bits(x.type.element)
    x = binary(w, "andi", x, w.constant(x.type, ~(1 << width - 2)))
    for element in [f"f{width}", w.choice(["bf16", "i16"]) if width == 16 else f"i{width}"]:
        op = "tensor" if x.type.kind == "tensor" and w.chance(0.5) else "arith"
        x = w.define(x.type.of(element), f"{op}.bitcast {x.typed} to RESULT")
    return None


@rule(scalars=2)
def function(w):
    if not (x := subject(w, lambda type: type.is_float)):
        return False
    if w.chance(0.15):
        test = w.choice("isfinite isinf isnan isnormal")
        return w.define(x.type.of("i1"), f"math.{test} {x.typed}")
    if w.chance(0.06):
        low, high = w.constant(x.type, w.between(-3, 0)), w.constant(x.type, w.between(1, 3))
        return w.define(x.type, f"math.clampf {x} to [{low}, {high}] : RESULT")
    return w.show(*apply(w, f"math.{w.choice(INEXACT)}", x, [x]))


@rule(scalars=2)
def complex_numbers(w):
    if w.profile.computed != ["scalar"]:
        return False
    kind = scalar(w.choice(COMPLEXES))
    x = w.get(kind) if w.chance(0.6) else convert(w, w.some("scalar"), kind.element)
    roll = w.random.random()
    if roll < 0.15:
        return w.show(*apply(w, f"complex.{w.choice(INEXACT_COMPLEX)}", x, [x]))
    if roll < 0.3:
        return w.define(BOOL, f"complex.{w.choice('eq neq')} {x}, {partner(w, x, [x])} : {kind}")
    if roll < 0.35:
        whole = binary(
            w, "andi", w.get(scalar("i64")), w.constant(scalar("i64"), ~(1 << 62 | 1 << 30))
        )
        return w.define(scalar("complex<f32>"), f"complex.bitcast {whole.typed} to RESULT")
    x = chain(w, x, w.choice([1, 2, 3]))
    return w.show(x if w.chance(0.6) else convert(w, x, part(kind.element)))


def affine_expression(w, names, depth):
    if not depth or w.chance(0.2):
        return w.choice([*names, *names, str(w.between(-4, 9))])
    left, op = affine_expression(w, names, depth - 1), w.choice("+ + - * mod floordiv ceildiv")
    right = (
        affine_expression(w, names, depth - 1) if op in "+-" else w.choice([1, 2, 2, 3, 4, 6, 8])
    )
    return f"({left} {op} {right})"


def small_index(w):
    """One that no affine expression makes overflow."""
    known = [value for value in w.visible if value.span and value.type == INDEX]
    return w.pick(known) if known and w.chance(0.7) else w.symbol(w.between(-9, 20))


@rule(scalars=4)
def affine(w):
    x = small_index(w)
    for _ in range(w.choice([1, 2, 2, 3])):
        op, y = w.choice("apply apply min max"), small_index(w)
        count = 1 if op == "apply" else w.between(1, 3)
        results = listed(affine_expression(w, ["i", "j"], w.between(1, 3)) for _ in range(count))
        x = w.emit(INDEX, f"affine.{op} affine_map<(i, j) -> ({results})>({x}, {y})")
    w.show(x)


@rule(scalars=2)
def linearize(w):
    sizes = [w.size() for _ in range(w.between(1, 3))]
    basis = [w.symbol(size) if w.chance(0.3) else size for size in sizes]
    digits = [w.symbol(w.between(0, size - 1)) for size in sizes]
    for _ in range(w.choice([1, 1, 2])):
        bases = listed(basis[w.chance(0.3) :])
        text = (
            f"affine.linearize_index {'disjoint ' * w.chance(0.5)}[{listed(digits)}] by ({bases})"
        )
        whole = w.emit(INDEX, f"{text} : index")
        basis = basis if w.chance(0.5) else w.shuffled(basis)
        text = f"affine.delinearize_index {whole} into ({listed(basis[w.chance(0.3) :])})"
        digits = w.begin([INDEX] * len(basis), f"{text} : {listed(['index'] * len(basis))}")
    w.show(*w.shuffled([whole, *digits])[:3])


@rule(scalars=1)
def poison(w):
    """Poison that is not chosen does no harm."""
    if w.chance(0.2):
        return w.show(binary(w, "muli", w.emit(INDEX, "index.sizeof"), w.get(INDEX)))
    if not (x := subject(w, lambda type: not any(type.dynamic))):
        return False
    never, unknown = w.symbol(0, "i32"), w.emit(x.type, "ub.poison : RESULT")
    test = w.emit(BOOL, f"arith.trunci {never} : i32 to i1")
    return w.define(x.type, f"arith.select {test}, {unknown}, {x} : RESULT")


@rule(scalars=1)
def small_floats(w):
    """A visit to a format of 8 bits or fewer, perhaps with a scale that is a power of two."""
    if not (x := subject(w, lambda type: type.element in ("f16", "f32"))):
        return False
    narrow = x.type.of(w.choice("f8E4M3FN f8E5M2 f4E2M1FN f6E3M2FN"))
    # The narrowest have no NaN and no infinity.
    x = binary(w, "minnumf", binary(w, "maxnumf", x, w.constant(x.type, -5)), w.constant(x.type, 5))
    if w.chance(0.5):
        y = w.emit(narrow, f"arith.truncf {x.typed} to RESULT")
        y = binary(w, w.choice("maximumf subf"), y, y) if w.chance(0.3) else y
        return w.define(x.type, f"arith.extf {y.typed} to RESULT")
    exponent = w.argument(x.type.of("i8"), w.array(x.type.of("i8")) % 4 + 127)
    scale = w.emit(x.type.of("f8E8M0FNU"), f"arith.bitcast {exponent.typed} to RESULT")
    y = w.emit(narrow, f"arith.scaling_truncf {x}, {scale} : {x.type}, {scale.type} to RESULT")
    return w.define(x.type, f"arith.scaling_extf {y}, {scale} : {narrow}, {scale.type} to RESULT")
