"""The ops of linalg, on tensors and on memrefs. Any value may be a destination."""

import math

from support.tensor_builder import listed

from .scalars import binary, chain, mix
from .tensors import element_for, has_dimensions, has_elements
from .values import INDEX, Type, affine_map, declared, scalar, typed
from .writer import MOST_ELEMENTS, rule

# The indices of the two inputs and the output. A capital is an output index plus its window's.
PRODUCTS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "contract": "mk,nk,nm",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "mmt4d": "mkab,nkcb,mnac",
    "batch_mmt4d": "gmkab,gnkcb,gmnac",
    "quantized_matmul": "mk,kn,mn",
    "quantized_batch_matmul": "bmk,bkn,bmn",
    "conv_1d": "W,x,w",
    "conv_2d": "HW,yx,hw",
    "conv_3d": "DHW,zyx,dhw",
    "conv_1d_nwc_wcf": "nWc,xcf,nwf",
    "conv_1d_ncw_fcw": "ncW,fcx,nfw",
    "conv_2d_ngchw_fgchw": "ngcHW,fgcyx,ngfhw",
    "conv_3d_ncdhw_fcdhw": "ncDHW,fczyx,nfdhw",
    "depthwise_conv_1d_nwc_wc": "nWc,xc,nwc",
    "depthwise_conv_1d_ncw_cw": "ncW,cx,ncw",
    "depthwise_conv_1d_nwc_wcm": "nWc,xcm,nwcm",
    "depthwise_conv_2d_nchw_chw": "ncHW,cyx,nchw",
    "depthwise_conv_3d_ncdhw_cdhw": "ncDHW,czyx,ncdhw",
    "depthwise_conv_3d_ndhwc_dhwc": "nDHWc,zyxc,ndhwc",
    "depthwise_conv_3d_ndhwc_dhwcm": "nDHWc,zyxcm,ndhwcm",
}
for name, indices in {
    "conv_2d_nchw_fchw": "ncHW,fcyx,nfhw",
    "conv_2d_ngchw_gfchw": "ngcHW,gfcyx,ngfhw",
    "conv_2d_nhwc_fhwc": "nHWc,fyxc,nhwf",
    "conv_2d_nhwc_hwcf": "nHWc,yxcf,nhwf",
    "conv_2d_nhwgc_gfhwc": "nHWgc,gfyxc,nhwgf",
    "conv_3d_ndhwc_dhwcf": "nDHWc,zyxcf,ndhwf",
    "depthwise_conv_2d_nhwc_hwc": "nHWc,yxc,nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc,yxcm,nhwcm",
}.items():
    PRODUCTS |= {name: indices, f"{name}_q": indices}
for layout, indices, kinds in [
    ("ncw", "ncW,x,ncw", "max sum"),
    ("nchw", "ncHW,yx,nchw", "max sum"),
    ("nwc", "nWc,x,nwc", "max min sum max_unsigned min_unsigned"),
    ("nhwc", "nHWc,yx,nhwc", "max min sum max_unsigned min_unsigned"),
    ("ndhwc", "nDHWc,zyx,ndhwc", "max min sum"),
]:
    PRODUCTS |= {f"pooling_{layout}_{kind}": indices for kind in kinds.split()}
TAPS = {"D": "z", "H": "y", "W": "x"}
UNARY = "abs ceil erf exp floor log negf reciprocal round rsqrt sqrt square tanh"


def is_number(type):
    return type.element not in ("i1", "index")


def subject(w, fits=lambda type: True):
    return w.some(w.choice(w.profile.shaped), fits)


def output(w, type, is_read=False):
    if type.kind == "tensor":
        return w.get(type) if is_read else w.destination(type)
    return w.writable(type)


def operand(w, type):
    return w.like(type) if type.kind == "memref" else w.get(type)


def finish(w, init, text, arrow=" -> RESULT"):
    return w.define(init.type, text + arrow) if init.type.kind == "tensor" else w.write(text)


def named(w, op, inputs, init, attributes=""):
    return finish(w, init, f"linalg.{op} {attributes}ins({typed(inputs)}) outs({init.typed})")


def with_body(w, head, operands, inits, compute, is_inline=False):
    """Writes an op with a region, whose results `compute` makes from its arguments."""
    types = [init.type for init in inits if init.type.kind == "tensor"]
    arguments = [w.value(scalar(value.type.element)) for value in operands]
    block = f"({declared(arguments)}) {{" if is_inline else f"{{ ^bb0({declared(arguments)}):"
    results = w.begin(types, f"{head} {block}")
    with w.scope(is_parallel=True):
        w.leave(f"linalg.yield {typed(compute(arguments))}")
    w.write("}" + f" -> ({listed(types)})" * bool(types and not is_inline))
    return w.show(*results)


def generic(w, rank, inputs, inits, maps, compute):
    kinds = listed('"parallel"' if dim in maps[-1] else '"reduction"' for dim in range(rank))
    indexing = listed(affine_map(rank, each) for each in maps)
    head = f"linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{kinds}]}}"
    head += f" ins({typed(inputs)})" * bool(inputs) + f" outs({typed(inits)})"
    return with_body(w, head, [*inputs, *inits], inits, compute)


def beside(w, x):
    """An input for the loops over `x`: the same, transposed, broadcast, reversed or wrapped."""
    dims = list(range(x.type.rank)) if w.chance(0.7) else w.subset(range(x.type.rank))
    dims = w.shuffled(dims) if w.chance(0.4) else dims
    type = x.type.pick(dims)
    if dims and x.type.size and w.chance(0.15):
        size, dim = type.shape[0], dims[0]
        dims[0] = w.choice(
            [f"{size - 1} - d{dim}", f"(d{dim} + 1) mod {size}", f"d{dim} floordiv 2", "0"]
        )
    return operand(w, type), dims


@rule(updates=7, structured=8)
def elementwise(w):
    x = subject(w)
    rank, reads_init = x.type.rank, w.chance(0.5)
    pairs = [(x, range(rank))] * w.chance(0.8) + [beside(w, x) for _ in range(w.choice([0, 1, 1]))]
    order = w.shuffled(range(rank)) if w.chance(0.2) else range(rank)
    inits = [output(w, x.type.pick(order), reads_init) for _ in range(1 + w.chance(0.15))]

    def compute(arguments):
        values = arguments if reads_init else arguments[: len(pairs)]
        if rank and w.chance(0.2):
            values = [*values, w.emit(INDEX, f"linalg.index {w.between(0, rank - 1)} : index")]
        if w.chance(0.1) and (table := w.some("tensor", has_elements)):
            text = f"tensor.extract {table}[{w.place(table.type)}] : {table.type}"
            values = [*values, w.emit(scalar(table.type.element), text)]
        first = (
            values[0]
            if values and values[0].type == arguments[-1].type
            else w.get(arguments[-1].type)
        )
        rest = [value for value in values if value is not first]
        results = [first if w.chance(0.15) else mix(w, [first, *rest]) for _ in inits]
        return [chain(w, result, 1) if w.chance(0.2) else result for result in results]

    maps = [dims for _, dims in pairs] + [order] * len(inits)
    return generic(w, rank, [value for value, _ in pairs], inits, maps, compute)


@rule(updates=3, structured=5)
def named_elementwise(w):
    if not (x := subject(w, is_number)):
        return False
    names = "add sub mul max min copy map select"
    op = w.choice(
        names
        if w.chance(0.5 if x.type.is_float else 0.85)
        else f"{UNARY} div powf"
        if x.type.is_float
        else "div div_unsigned"
    )
    inputs = [x] if op in [*UNARY.split(), "copy"] else [x, operand(w, x.type)]
    if "div" in op and x.type.is_integer:
        if x.type.kind == "memref":
            return False
        inputs[1] = w.argument(x.type, w.array(x.type) % 7 + (not w.errs()))
    if op == "select":
        inputs.insert(0, operand(w, x.type.of("i1")))
    init = output(w, x.type)
    if op == "map":
        head = f"linalg.map ins({typed(inputs)}) outs({init.typed})"
        return with_body(
            w, head, [*inputs, init], [init], lambda v: [mix(w, v[:2])], is_inline=True
        )
    if op in ("add", "sub", "mul", "exp", "abs", "select") and w.chance(0.3):
        return named(w, "elementwise", inputs, init, f"kind=#linalg.elementwise_kind<{op}> ")
    return named(w, op, inputs, init)


@rule(updates=3, structured=3)
def fill(w):
    type = subject(w).type
    return named(w, "fill", [element_for(w, type)], output(w, type))


@rule(updates=2, structured=3)
def transpose(w):
    if not (x := subject(w, lambda type: type.rank)):
        return False
    order = w.shuffled(range(x.type.rank))
    init = output(w, x.type.pick(order))
    return finish(
        w, init, f"linalg.transpose ins({x.typed}) outs({init.typed}) permutation = {order}", ""
    )


@rule(updates=1, structured=3)
def broadcast(w):
    if not (x := subject(w, lambda type: type.rank < 4 and type.size < 30)):
        return False
    shape, dynamic = list(x.type.shape), list(x.type.dynamic)
    dims = [w.between(0, x.type.rank)] * w.chance(0.9)
    for dim in dims:
        shape.insert(dim, w.size())
        dynamic.insert(dim, w.chance(w.dynamism))
    init = output(w, x.type.shaped(shape, dynamic))
    return finish(
        w, init, f"linalg.broadcast ins({x.typed}) outs({init.typed}) dimensions = {dims}", ""
    )


@rule(updates=1, structured=3)
def reduce(w):
    if not (x := subject(w, lambda type: type.rank)):
        return False
    dims = w.subset(range(x.type.rank), 1)
    kept = [dim for dim in range(x.type.rank) if dim not in dims]
    init = output(w, x.type.pick(kept), is_read=True)
    if init.roots & x.roots:
        return False
    op = w.choice(
        "addf maximumf minimumf" if x.type.is_float else "addi addi muli maxsi minui xori"
    )

    def compute(arguments):
        return [binary(w, op, *arguments)]

    if w.chance(0.5):
        return generic(w, x.type.rank, [x], [init], [range(x.type.rank), kept], compute)
    head = f"linalg.reduce ins({x.typed}) outs({init.typed}) dimensions = {dims}"
    return with_body(w, head, [x, init], [init], compute, is_inline=True)


@rule(updates=1, structured=6)
def product(w):
    if not (x := subject(w, lambda type: is_number(type) and has_dimensions(type))):
        return False
    fitting = [name for name, indices in PRODUCTS.items() if indices.index(",") == x.type.rank]
    op = w.choice(fitting[:3] if fitting and w.chance(0.3) else list(PRODUCTS))
    left, right, result = PRODUCTS[op].split(",")
    windows = [letter for letter in left if letter.isupper()]
    has_steps = bool(windows) and len(windows) < len(left)
    step, gap = (w.choice([1, 1, 2]) if has_steps else 1 for _ in range(2))
    extents = {letter: w.choice([1, 1, 2, 2, 3]) for letter in right + result}
    if not windows and len(left) == x.type.rank:
        extents |= zip(left, x.type.shape, strict=True)
    for whole in windows:
        extents[whole] = (extents[whole.lower()] - 1) * step + (extents[TAPS[whole]] - 1) * gap + 1
    is_quantized = op.endswith("_q") or "quantized" in op
    base = x.type.of("i8") if is_quantized or ("unsigned" in op and x.type.is_float) else x.type
    shapes = [[extents[letter] for letter in each] for each in (left, right, result)]
    if max(map(math.prod, shapes)) > MOST_ELEMENTS:
        return False
    a, b, c = (base.shaped(shape, w.hide(shape)) for shape in shapes)
    inputs = [operand(w, a), operand(w, b)]
    inputs += [w.symbol(w.between(-3, 3), "i32") for _ in range(2 * is_quantized)]
    wider = is_quantized or (c.element in ("i8", "i16") and w.chance(0.5))
    init = output(w, c.of("i32") if wider else c, is_read=True)
    if any(init.roots & value.roots for value in inputs):
        return False
    steps = f"tensor<{len(windows)}xi64>"
    attributes = (
        f"{{strides = dense<{step}> : {steps}, dilations = dense<{gap}> : {steps}}} " * has_steps
    )
    if op == "contract":
        maps = (affine_map(3, map("mnk".index, each)) for each in (left, right, result))
        attributes = f"indexing_maps = [{listed(maps)}] "
    return named(w, op, inputs, init, attributes)


@rule(structured=3)
def softmax(w):
    """Of logits that may be scaled, shifted or huge."""
    if not (x := w.some("tensor", lambda t: has_dimensions(t) and t.element in ("f32", "f64"))):
        return False
    if w.chance(0.5):
        x = w.argument(x.type, w.array(x.type) * 10.0 ** w.choice([0, 0, 3, 9, 20]))
    for _ in range(w.choice([0, 1, 1, 2])):
        x = binary(
            w, w.choice("mulf mulf divf addf"), x, w.constant(x.type, w.random.uniform(0.01, 9))
        )
    head = f"linalg.softmax dimension({w.between(0, x.type.rank - 1)})"
    return w.define(x.type, f"{head} ins({x.typed}) outs({w.destination(x.type).typed}) -> RESULT")


def packing(w, plain):
    """The text of a tiling of `plain`, the packed type, and whether it needs padding."""
    dims = w.shuffled(range(plain.rank))[: w.between(1, 2)]
    tiles = {dim: w.choice([1, 2, 2, 3, 4, plain.shape[dim]]) for dim in dims}
    texts = {dim: w.symbol(tile) if w.chance(0.08) else tile for dim, tile in tiles.items()}
    order = w.shuffled(range(plain.rank)) if w.chance(0.4) else None
    outer = order or range(plain.rank)
    is_value = {dim: not isinstance(text, int) for dim, text in texts.items()}
    shape = [-(-plain.shape[dim] // tiles.get(dim, 1)) for dim in outer] + list(tiles.values())
    dynamic = [plain.dynamic[dim] or is_value.get(dim, False) for dim in outer] + list(
        is_value.values()
    )
    text = f"outer_dims_perm = {order} " * bool(order)
    text += f"inner_dims_pos = {dims} inner_tiles = [{listed(texts.values())}]"
    return text, plain.shaped(shape, dynamic), any(plain.shape[d] % n for d, n in tiles.items())


@rule(updates=1, structured=5)
def pack_or_unpack(w):
    if not (x := w.some("tensor", lambda type: has_dimensions(type) and type.rank < 4)):
        return False
    plain = x.type
    text, packed, is_padded = w.recall(("packing", plain), lambda: packing(w, plain))
    if packed.size > MOST_ELEMENTS:
        return False
    for op in w.choice([["pack"], ["pack"], ["unpack"], ["pack", "unpack"], ["unpack", "pack"]]):
        if op == "pack":
            value = w.get(scalar(plain.element))
            padding = f"padding_value({value.typed}) " * (is_padded or w.chance(0.3))
            into = f"into {w.destination(packed)} : {plain} -> RESULT"
            x = w.define(packed, f"linalg.pack {x} {padding}{text} {into}")
        else:
            source, into = w.get(packed), f"into {w.destination(plain)} : {packed} -> RESULT"
            x = w.define(plain, f"linalg.unpack {source} {text} {into}")
    return None


@rule(structured=1)
def fill_randomly(w):
    if not w.chance(0.3):
        return False
    type = w.new_type(w.choice(w.profile.shaped), 2, "f32")
    limits = [w.constant(scalar("f64"), number) for number in (-w.between(0, 9), w.between(1, 9))]
    return named(w, "fill_rng_2d", [*limits, w.get(scalar("i32"))], output(w, type))


@rule(structured=1)
def winograd(w):
    if not w.chance(0.15):
        return False
    a, b, tiles = (w.between(1, 2) for _ in range(3))
    image, transformed = [a, 2 * tiles, 2, b], [4, 4, tiles, 1, a, b]
    op, *shapes = w.choice([
        ("filter", [a, 3, 3, b], [4, 4, b, a]),
        ("input", [a, 2 * tiles + 2, 4, b], transformed),
        ("output", transformed, image),
    ])  # fmt: skip
    x, init = (w.get(Type("tensor", "f32").shaped(shape)) for shape in shapes)
    return named(w, f"winograd_{op}_transform", [x], init, "fmr(F_2_3) ")


@rule(structured=1)
def on_complex_numbers(w):
    """No other rule takes a tensor of them, so the result is made real."""
    type, real = w.new_type("tensor", 2, "complex<f32>"), scalar("f32")
    op = w.choice("add sub mul matmul")
    other = type.pick([1, 1]) if op == "matmul" else type
    x, y, init = (w.constant(t) if w.chance(0.3) else w.argument(t) for t in (type, other, type))
    z = w.emit(type, f"linalg.{op} ins({typed([x, y])}) outs({init.typed}) -> RESULT")

    def compute(arguments):
        return [w.emit(real, f"complex.{w.choice('re im')} {arguments[0].typed}")]

    return generic(w, 2, [z], [w.empty(type.of("f32"))], [[0, 1]] * 2, compute)
