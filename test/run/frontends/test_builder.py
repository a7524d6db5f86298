"""The builder's functions against NumPy and PyTorch, with static and with symbolic sizes."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pleat
from pleat.frontends import builder as b

pytestmark = pytest.mark.usefixtures("python_package")
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def build(function, arrays, dynamic=()):
    """Each size in `dynamic` becomes a symbol, wherever it stands."""
    symbols = {size: b.symbol(f"s{size}") for size in dynamic}
    with b.Graph() as graph:
        arguments = [
            graph.argument(f"x{n}", [symbols.get(size, size) for size in array.shape], array.dtype)
            for n, array in enumerate(arrays)
        ]
        return graph.finish(function(*arguments))


def compare(cases, arrays, dynamic=()):
    """`cases` maps a name to a function of the builder's tensors, and to the right value."""
    program = build(lambda *xs: [case[0](*xs) for case in cases.values()], arrays, dynamic)
    results = pleat.compile(program.text, cache=False)(*arrays)
    for (name, (_, expected)), result in zip(cases.items(), results, strict=True):
        np.testing.assert_allclose(
            result, np.asarray(expected), rtol=2e-5, atol=2e-5, strict=True, err_msg=name
        )


@pytest.mark.parametrize("dynamic", [(), (3, 5)])
def test_movements(dynamic):
    x = floats(3, 4, 5)
    edges = [(0, 0), (0, 0), (7, 2)]
    cases = {
        "flatten": (lambda x: b.reshape(x, [-1]), x.reshape(-1)),
        "regroup": (
            lambda x: b.reshape(x, [1, x.shape[0] * 2, 2, -1, 1]),
            x.reshape(1, 6, 2, 5, 1),
        ),
        "shuffle": (lambda x: b.reshape(x, x.shape[::-1]), x.reshape(5, 4, 3)),
        "transpose": (lambda x: b.transpose(x, [2, 0, 1]), x.transpose(2, 0, 1)),
        "flip": (lambda x: b.flip(x, [0, 1]), x[::-1, ::-1]),
        "slice": (lambda x: b.slice_axis(x, 2, 1, 2**63 - 1, 2), x[:, :, 1::2]),
        "backwards": (lambda x: b.slice_axis(x, 2, -2, None, -2), x[:, :, -2::-2]),
        "empty": (lambda x: b.slice_axis(x, 0, 9, None), x[9:]),
        "pick": (lambda x: b.pick(b.pick(b.pick(x, 0, -1), 0, 1), 0, 0), x[-1, 1, 0]),
        "join": (lambda x: b.concatenate([x, -x], 0), np.concatenate([x, -x])),
        "tile": (lambda x: b.tile(x, [2, 1, 3]), np.tile(x, [2, 1, 3])),
        "repeat": (lambda x: b.repeat(x, 2, 2), x.repeat(2, 2)),
        "pad": (
            lambda x: b.pad(x, [(1, -1), (-2, 3)], 7),
            np.pad(x[:, :-1, 2:], [(0, 0), (1, 0), (0, 3)], constant_values=7),
        ),
        "triangle": (lambda x: b.triangle(x, 1, upper=True), np.triu(x, 1)),
        "sizes": (lambda x: b.from_sizes([x.size, 2]), np.int64([60, 2])),
    } | {
        mode: (lambda x, mode=mode: b.pad_from_edges(x, edges, mode), np.pad(x, edges, mode))
        for mode in ("edge", "reflect", "symmetric", "wrap")
    }
    compare(cases, [x], dynamic)


@pytest.mark.parametrize("dynamic", [(), (3, 5)])
def test_reductions_products_and_gathers(dynamic):
    x, y, i = floats(3, 4, 5), floats(5, 6), RANDOM.integers(-4, 4, (3, 2, 5))
    t = torch.from_numpy(x)
    cases = {
        "sum": (lambda x, y, i: b.reduce("sum", x, [0, 2]), x.sum((0, 2))),
        "max": (lambda x, y, i: b.reduce("max", x, 1, keepdims=True), x.max(1, keepdims=True)),
        "all": (lambda x, y, i: b.reduce("min", x > -1, -1), (x > -1).all(-1)),
        "variance": (lambda x, y, i: b.variance(x, 2, correction=1), x.var(2, ddof=1)),
        "argmax": (lambda x, y, i: b.arg_extreme("max", x, 2), x.argmax(2)),
        "softmax": (lambda x, y, i: b.softmax(x, 0), t.softmax(0)),
        "logsumexp": (lambda x, y, i: b.logsumexp(x, 2), t.logsumexp(2)),
        "standardize": (lambda x, y, i: b.standardize(x, [1, 2], 1e-5)[0], F.layer_norm(t, [4, 5])),
        "gelu": (lambda x, y, i: b.apply("gelu", x), F.gelu(t)),
        "mish": (lambda x, y, i: b.apply("mish", x), F.mish(t)),
        "matmul": (lambda x, y, i: b.matmul(x, y), x @ y),
        "einsum": (
            lambda x, y, i: b.einsum("...k,kn,jn", x, y, y),
            np.einsum("...k,kn,jn", x, y, y),
        ),
        "take": (lambda x, y, i: b.take(x, b.wrap_index(i, 4), 1), x.take(i, 1)),
        "along": (lambda x, y, i: b.take_along_axis(x, i % 4, 1), np.take_along_axis(x, i, 1)),
    }
    compare(cases, [x, y, i], dynamic)


@pytest.mark.parametrize("dynamic", [(), (9,)])
def test_windows(dynamic):
    x, w = floats(2, 4, 7, 9), floats(4, 2, 3, 4)
    t, k = torch.from_numpy(x), torch.from_numpy(w)
    pads, ones = [(1, 1), (1, 1)], [1, 1]
    pool = {"strides": [2, 3], "dilations": ones}

    def ceil(x):
        return b.ceil_mode_pads(x.shape[2:], [3, 2], pads=pads, **pool)

    cases = {
        "grouped": (
            lambda x, w: b.conv(x, w, strides=[2, 1], pads=pads, dilations=[1, 2], groups=2),
            F.conv2d(t, k, None, (2, 1), 1, (1, 2), 2),
        ),
        "depthwise": (
            lambda x, w: b.conv(
                x, b.narrow(w, 1, 0, 1), strides=ones, pads=pads, dilations=ones, groups=4
            ),
            F.conv2d(t, k[:, :1], None, 1, 1, 1, 4),
        ),
        "transposed": (
            lambda x, w: b.conv_transpose(
                x, w, strides=[2, 2], pads=[(1, 0), (1, 1)], dilations=ones, groups=2
            ),
            F.conv_transpose2d(t, k, None, 2, 1, (1, 0), 2),
        ),
        "max": (
            lambda x, w: b.reduce_window("max", x, [3, 2], pads=ceil(x), **pool),
            F.max_pool2d(t, (3, 2), (2, 3), 1, ceil_mode=True),
        ),
        "argmax": (
            lambda x, w: b.window_argmax(x, [3, 2], pads=pads, **pool),
            F.max_pool2d(t, (3, 2), (2, 3), 1, return_indices=True)[1],
        ),
        "average": (
            lambda x, w: b.average_pool(x, [3, 2], pads=ceil(x), counted_pads=pads, **pool),
            F.avg_pool2d(t, (3, 2), (2, 3), 1, ceil_mode=True),
        ),
    }
    compare(cases, [x, w], dynamic)


def test_integers_and_conversions():
    x, y = np.int32([7, -7, 7, -7, -(2**31), 5]), np.int32([2, 2, -2, -2, 33, 31])
    u, f = x.astype(np.uint32), np.float32([1.9, -1.9, 3e9, -3e9, np.nan, 255.5])
    cases = {
        "floor_div": (lambda x, y, u, f: x // y, x // y),
        "mod": (lambda x, y, u, f: x % y, x % y),
        "floats": (lambda x, y, u, f: x.astype(b.F32) // 0.75, x.astype(np.float32) // 0.75),
        "left": (lambda x, y, u, f: x << y, x << y),
        "right": (lambda x, y, u, f: x >> y, x >> y),
        "logical": (lambda x, y, u, f: ~u >> 3, ~u >> 3),
        "unsigned": (lambda x, y, u, f: (u / 3).astype(b.F64), (u // 3).astype(np.float64)),
        "saturated": (
            lambda x, y, u, f: b.cast(f, b.I32, saturate=True),
            np.int32([1, -1, 2**31 - 1, -(2**31), 0, 255]),
        ),
        "bytes": (
            lambda x, y, u, f: b.cast(f, b.U8, saturate=True),
            np.uint8([1, 0, 255, 0, 0, 255]),
        ),
        "bits": (lambda x, y, u, f: b.bitcast(f, b.U32), f.view(np.uint32)),
        "finite": (lambda x, y, u, f: b.apply("is_finite", f, dtype=b.BOOL), np.isfinite(f)),
        "complex": (lambda x, y, u, f: b.make_complex(f, -f) * 2j, (f - 1j * f) * 2j),
        "chosen": (lambda x, y, u, f: b.where(x > 0, f, -np.inf), np.where(x > 0, f, -np.inf)),
    }
    compare(cases, [x, y, u, f])


def test_shapes_may_change_in_loops_and_branches():
    x, n = floats(3), np.array(4)

    def grown(x, n):
        count = b.to_sizes(n)[0]
        return b.for_loop(count, lambda turn, s: [b.concatenate([s[0], x * turn], 0)], [x])[0]

    def doubled(x, n):
        return b.while_loop(lambda s: s[1] > 0, lambda s: [s[0] * 2, s[1] - 1], [x, n])[0]

    cases = {
        "for": (grown, np.concatenate([x, *(x * turn for turn in range(4))])),
        "while": (doubled, x * 16),
        "if": (lambda x, n: b.cond(n > 9, lambda: [x], lambda: [b.narrow(x, 0, 1, 2)])[0], x[1:]),
    }
    compare(cases, [x, n])


def test_a_dynamic_size_of_one_broadcasts():
    program = build(lambda x, y: [x + y], [floats(3, 2), floats(5, 2)], dynamic=(3, 5))
    add = pleat.compile(program.text, cache=False)
    for rows in [(4, 4), (1, 4), (4, 1), (0, 1), (1, 1)]:
        x, y = (floats(n, 2) for n in rows)
        np.testing.assert_array_equal(add(x, y), x + y, strict=True)
    with pytest.raises(pleat.KernelError, match="do not broadcast"):
        add(floats(2, 2), floats(3, 2))


def test_sizes_with_one_name_are_checked():
    program = build(lambda x, y: [x + y], [floats(3), floats(3)], dynamic=(3,))
    with pytest.raises(pleat.KernelError, match="dimension 0 of 'x1' must be s3"):
        pleat.compile(program.text, cache=False)(floats(2), floats(1))


def test_declared_ranges_guide_the_plans_and_are_checked():
    def layer(rows):
        with b.Graph() as graph:
            x, w = graph.argument("x", (rows, 64), b.F32), graph.argument("w", (64, 256), b.F32)
            return graph.finish([b.matmul(x, w)]).text

    few, any_count = layer(b.symbol("rows", 1, 2)), layer(b.symbol("rows"))
    plans = [pleat.explain(text, cpu="x86-64-v3").groups[0].plan for text in (few, any_count)]
    assert plans[0].get("tile", [1])[0] <= 2 < plans[1]["tile"][0]
    product, w = pleat.compile(few, cache=False), floats(64, 256)
    for x in (floats(1, 64), floats(2, 64)):
        np.testing.assert_allclose(product(x, w), x @ w, atol=1e-4)
    with pytest.raises(pleat.KernelError, match="must be at most 2"):
        product(floats(3, 64), w)


def test_symbolic_sizes_agree_with_integers():
    """Each simplification and each bound holds for every value of the symbols."""
    sizes, random = b.sizes, np.random.default_rng(1)
    ops = [
        (lambda x, y: x + y,) * 2,
        (lambda x, y: x - y,) * 2,
        (lambda x, y: x * y,) * 2,
        (sizes.minimum, min),
        (sizes.maximum, max),
        (lambda x, y: x // sizes.maximum(y, 1), lambda x, y: x // max(y, 1)),
    ]
    symbols = [b.symbol("m", 0, 9), b.symbol("n", -3, 6)]

    def evaluate(size, values):
        def of(atom):
            if isinstance(atom, sizes.Symbol):
                return values[atom.name == "n"]
            sides = evaluate(atom.left, values), evaluate(atom.right, values)
            return {"min": min, "max": max, "floordiv": lambda x, y: x // y}[atom.op](*sides)

        return sum(n * b.product(map(of, atoms)) for atoms, n in sizes.terms_of(size).items())

    points = [(m, n) for m in range(10) for n in range(-3, 7)]
    for _ in range(150):
        pool = [(size, [point[k] for point in points]) for k, size in enumerate(symbols)]
        pool += [(n, [n] * len(points)) for n in random.integers(-4, 9, 3).tolist()]
        for _ in range(6):
            (x, xs), (y, ys) = (pool[k] for k in random.integers(len(pool), size=2))
            symbolic, plain = ops[random.integers(len(ops))]
            pool.append((size := symbolic(x, y), right := list(map(plain, xs, ys))))
            low, high = sizes.bounds(size)
            assert [evaluate(size, point) for point in points] == right, size
            assert low <= min(right) <= max(right) <= high, size
