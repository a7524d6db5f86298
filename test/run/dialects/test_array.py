"""The ops of `array`, compiled and interpreted, against NumPy."""

import numpy as np
import pytest
from support.interpreter import Interpreter

import pleat as package

ELEMENTS = {"b": "i", "i": "i", "u": "i", "f": "f"}


def spell(operand):
    """An array, or a pair of a shape with `None` for what is dynamic and a type."""
    if isinstance(operand, str):
        return operand
    shape, dtype = (operand.shape, operand.dtype) if hasattr(operand, "shape") else operand
    dtype = np.dtype(dtype)
    sizes = "".join("?x" if size is None else f"{size}x" for size in shape)
    return f"tensor<{sizes}{ELEMENTS[dtype.kind]}{1 if dtype.kind == 'b' else 8 * dtype.itemsize}>"


def program(op, attributes, operands, results):
    inputs, outputs = [*map(spell, operands)], ", ".join(map(spell, results))
    names = [f"%x{n}" for n in range(len(inputs))]
    returned = ", ".join(f"%y{n}" for n in range(len(results)))
    return f"""func.func @f({", ".join(map(": ".join, zip(names, inputs, strict=True)))})
        -> ({outputs}) {{
      {returned} = array.{op} {", ".join(names)} {{{attributes}}}
          : ({", ".join(inputs)}) -> ({outputs})
      return {returned} : {outputs}
    }}"""


@pytest.fixture(scope="module")
def interpreter(build, tmp_path_factory):
    with Interpreter(build, tmp_path_factory.mktemp("interpreter")) as running:
        yield running


@pytest.fixture
def make(python_package, interpreter):
    """make(*program) gives check(inputs, expected, tolerance), which runs the op both ways."""

    def compile_op(*description):
        source = program(*description)
        function = package.compile(source).f

        def check(inputs, expected, tolerance=0):
            inputs = [np.asarray(x) for x in inputs]
            results = function(*inputs)
            runs = [results if isinstance(results, tuple) else [results]]
            assert function.shapes(*inputs) == tuple(x.shape for x in expected)
            if max(x.size for x in inputs) <= 3000:
                runs.append(interpreter.run(source, *inputs, results=len(expected)))
                reply = interpreter.ask(source, *inputs, actual=runs[0])
                assert not reply["differences"]
            for run in runs:
                for actual, wanted in zip(run, expected, strict=True):
                    assert actual.shape == wanted.shape
                    if tolerance:
                        np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)
                    else:
                        assert actual.tobytes() == wanted.tobytes(), f"{actual}\n{wanted}"

        check.function = function
        return check

    return compile_op


def draw(shape, dtype, seed=0):
    """Numbers with many ties, and with the ends and the oddities of their type."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if dtype.kind == "f":
        wide = random.standard_normal(shape) * 100
        odd = [
            0.0,
            -0.0,
            np.nan,
            -np.nan,
            np.inf,
            -np.inf,
            1,
            -1,
            np.finfo(dtype).smallest_subnormal,
        ]
    else:
        limits = np.iinfo(dtype)
        wide = random.integers(limits.min, limits.max, shape, dtype)
        odd = [limits.min, limits.max, 0, 1, 2]
    odd = random.choice(np.array(odd, dtype), shape)
    return np.where(random.random(shape) < 0.3, odd, wide.astype(dtype))


def order_of(keys, axis, descending=False):
    ranks = [np.unique(key, return_inverse=True)[1].reshape(key.shape) for key in keys]
    return np.lexsort([-rank if descending else rank for rank in reversed(ranks)], axis)


def arranged(inputs, order, axis):
    return [*(np.take_along_axis(x, order, axis) for x in inputs), order]


@pytest.mark.parametrize(
    ("dtype", "descending"),
    [("f4", False), ("f8", True), ("f2", True), ("i8", False), ("u1", True)],
)
def test_a_sort_of_any_length_is_stable(make, dtype, descending):
    matrix = ([None, None], dtype)
    flags = ", descending" * descending + ", unsigned_keys = array<i64: 0>" * (dtype[0] == "u")
    check = make("sort", "axis = 1" + flags, [matrix], [matrix, ([None, None], "i8")])
    for shape in [(0, 5), (3, 0), (2, 1), (3, 15), (2, 17), (2, 128), (2, 129), (70, 900)]:
        x = draw(shape, dtype)
        check([x], arranged([x], order_of([x], 1, descending), 1))
    x = np.ones((1, 300), dtype)
    check([x], [x, np.arange(300)[None]])


@pytest.mark.parametrize("length", [9, 200])
def test_a_sort_by_several_keys_carries_the_rest(make, length):
    inputs = [draw((2, length, 3), t, n) for n, t in enumerate(["?", "i2", "f4", "f8"])]
    inputs[1] %= 3
    expected = arranged(inputs, order_of(inputs[:3], 1), 1)
    make("sort", "axis = 1, keys = 3", inputs, expected)(inputs, expected)


@pytest.mark.parametrize(("dtype", "largest"), [("f4", True), ("i8", False)])
def test_top_k_is_the_start_of_a_sort(make, dtype, largest):
    matrix = ([None, None], dtype)
    attributes = "axis = 1" + ", smallest" * (not largest)
    check = make("top_k", attributes, [matrix, "index"], [matrix, ([None, None], "i8")])
    rising = np.arange(5000).astype(dtype)[None]
    smooth = np.random.default_rng(1).permutation(rising, axis=1)
    rows = [draw((3, n), dtype) for n in (0, 7, 33, 100, 999)] + [draw((40, 5003), dtype)]
    for x in [*rows, rising, -rising, smooth, rising % 16, 0 * rising]:
        order = order_of([x], 1, largest)
        for k in {min(k, x.shape[1]) for k in (0, 1, 8, 50, 400, 9999)}:
            check([x, k], arranged([x], order[:, :k], 1))
    for k in (-1, 8):
        with pytest.raises(package.KernelError, match="needs a k from 0"):
            check.function(rows[1], k)


COMBINERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def scattered(combiner, target, updates, indices, along):
    result = target.copy()
    for point in np.ndindex(updates.shape):
        place = [0 if dim < 0 else point[dim] for dim in along]
        for axis, index in indices.items():
            place[axis] += int(np.broadcast_to(index, updates.shape)[point])
        if all(0 <= at < size for at, size in zip(place, target.shape, strict=True)):
            combine = COMBINERS.get(combiner, lambda _, new: new)
            result[tuple(place)] = combine(result[tuple(place)], updates[point])
    return result


def listed(numbers):
    return f"array<i64{': ' * bool(numbers)}{', '.join(map(str, numbers))}>"


@pytest.mark.parametrize(
    ("combiner", "dtype", "target", "updates", "indices", "along"),
    [
        ("set", "f4", (3, 9, 21), (3, 14, 21), {1: (1, 14, 1)}, [0, -1, 2]),
        ("add", "f4", (7, 9), (6, 30), {1: (6, 30)}, [0, -1]),
        ("add", "f2", (5, 40), (12, 35), {0: (12, 1)}, [-1, 1]),
        ("mul", "i4", (6, 30), (8, 3, 19), {0: (8, 1, 1), 1: (8, 1, 1)}, [1, 2]),
        ("max", "u1", (4, 5), (50,), {0: (50,), 1: (50,)}, [-1, -1]),
        ("min", "f8", (6, 4), (3, 5), {}, [1, 0]),
        ("add", "?", (5, 40), (4, 40), {0: (4, 1)}, [-1, 1]),
        ("set", "i2", (), (3,), {}, []),
    ],
)
@pytest.mark.parametrize("drops", [False, True])
def test_scatter_updates_in_order(make, combiner, dtype, target, updates, indices, along, drops):
    random = np.random.default_rng(2)
    x, new = (np.asarray(random.uniform(-9, 99, s).astype("i4"), dtype) for s in (target, updates))
    new = np.asarray(new / 7 if dtype[0] == "f" else new * (new.astype("i4") % 2), dtype)
    chosen = {}
    for axis, shape in indices.items():
        room = target[axis] - (updates[along[axis]] - 1 if along[axis] >= 0 else 0)
        chosen[axis] = random.integers(-25 * drops * (along[axis] >= 0), room + 9 * drops, shape)
        chosen[axis].flat[:2] = [-(2**63), 2**63 - 1] if drops else 0
    attributes = f"indexed = {listed(list(indices))}, along = {listed(along)}"
    attributes += ", drop" * drops + ", is_unsigned" * (dtype[0] == "u")
    inputs = [x, new, *chosen.values()]
    types = [([n if n == 1 or not drops else None for n in a.shape], a.dtype) for a in inputs]
    check = make(f"scatter {combiner}", attributes, types, types[:1])
    check(inputs, [scattered(combiner, x, new, chosen, along)])
    if drops and target:
        small = np.zeros([2] * x.ndim, dtype)
        check([small, *inputs[1:]], [scattered(combiner, small, new, chosen, along)])
    for axis, index in chosen.items() if not drops else ():
        for wrong in (-1, target[axis]):
            index.flat[-1] = wrong
            with pytest.raises(package.KernelError, match=f"out of range in dimension {axis}"):
                check.function(*inputs)
        index.flat[-1] = 0


def test_threads_share_a_large_scatter(make):
    random = np.random.default_rng(3)
    x, new = random.random((300, 50), "f4"), random.random((290, 400), "f4")
    index = random.integers(0, 50, new.shape)
    expected = x.copy()
    np.add.at(expected, (np.arange(290)[:, None], index), new)
    attributes = "indexed = array<i64: 1>, along = array<i64: 0, -1>"
    make("scatter add", attributes, [x, new, index], [x])([x, new, index], [expected])


@pytest.mark.parametrize(
    ("combiner", "dtype", "axis", "flags", "identity"),
    [
        ("add", "f4", 1, "", 0),
        ("add", "f2", 1, "reverse, exclusive", 0),
        ("add", "i8", 0, "exclusive", 0),
        ("mul", "f8", 1, "reverse", 1),
        ("max", "i2", 1, "exclusive", -(2**15)),
        ("min", "u4", 1, "reverse, is_unsigned", 2**32 - 1),
        ("logaddexp", "f4", 0, "exclusive", -np.inf),
    ],
)
def test_scans(make, combiner, dtype, axis, flags, identity):
    matrix = ([None, None], dtype)
    check = make(f"scan {combiner}", f"axis = {axis}, {flags}".strip(", "), [matrix], [matrix])
    for shape in [(0, 3), (3, 0), (1, 1), (2, 45), (37, 19), (40, 3000)]:
        is_float = dtype[0] == "f"
        x = np.random.default_rng(4).uniform(0.9, 1.1, shape) if is_float else draw(shape, dtype)
        x = x.astype(dtype)
        if combiner == "logaddexp":
            x[:2] = -np.inf
        ordered = np.flip(x, axis) if "reverse" in flags else x
        function = COMBINERS.get(combiner, np.logaddexp)
        y = function.accumulate(ordered, axis, "f8" if is_float else dtype)
        if "exclusive" in flags:
            y = np.delete(np.insert(y, 0, identity, axis), -1, axis)
        y = np.flip(y, axis) if "reverse" in flags else y
        check([x], [y.astype(dtype)], is_float * 32 * np.finfo(dtype if is_float else "f4").eps)


@pytest.mark.parametrize(("combiner", "dtype"), [("max", "f4"), ("min", "i1")])
def test_a_running_extreme_tells_where_it_was_last_met(make, combiner, dtype):
    x = np.random.default_rng(5).integers(1, 9, (21, 13)).astype(dtype)
    if dtype == "f4":
        x[0, :3], x[1, [4, 7]] = -np.inf, np.nan
    y = COMBINERS[combiner].accumulate(x, 1)
    where = np.maximum.accumulate(np.where((x == y) | (x != x), np.arange(13), 0), 1)
    make(f"scan {combiner}", "axis = 1", [x], [y, where])([x], [y, where], 1e-9)


def attended(q, k, v, mask=None, *, scale=None, softcap=None, causal=False, last=False, window=0):
    q, k, v = (x.astype("f8") for x in (q, k, v))
    if q.ndim > 2:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    s = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5)
    s = softcap * np.tanh(s / softcap) if softcap else s
    if mask is not None:
        s = np.where(mask, s, -np.inf) if mask.dtype == bool else s + mask
    back = np.subtract.outer(*map(np.arange, s.shape[-2:])) + last * (k.shape[-2] - q.shape[-2])
    s = np.where((back >= 0) & (back < (window or np.inf)), s, -np.inf) if causal else s
    p = np.exp(s - s.max(-1, keepdims=True, initial=-1e300))
    return p @ v / np.maximum(p.sum(-1, keepdims=True), 1e-300)


@pytest.mark.parametrize(
    ("dtype", "query", "key", "mask", "options", "varies"),
    [
        ("f4", (5, 8), (7, 8), None, {}, ()),
        ("f4", (2, 6, 5, 8), (2, 2, 9, 8), ("?", 2, 1, 5, 9), {"causal": True}, (0, 2)),
        ("f8", (2, 4, 3, 5), (1, 2, 6, 5), ("f4", 1, 4, 1, 6), {"softcap": 0.5}, (1, 3)),
        ("f4", (4, 300, 4), (2, 290, 4), ("?", 4, 300, 290), {"causal": True}, ()),
        ("f2", (3, 17, 16), (1, 33, 16), ("f2", 3, 17, 33), {"scale": 0.3}, ()),
    ],
)
def test_attention(make, dtype, query, key, mask, options, varies):
    random = np.random.default_rng(6)
    inputs = [random.standard_normal(s).astype(dtype) for s in (query, key, (*key[:-1], 4))]
    if mask:
        hidden = random.random(mask[1:]) < 0.3
        hidden[..., -1, 0, :] = True
        added = np.where(hidden, -np.inf, random.random(hidden.shape))
        inputs.append(~hidden if mask[0] == "?" else added.astype(mask[0]))
    expected = attended(*inputs, **options).astype(dtype)
    types = [
        ([None if a in varies and n > 1 else n for a, n in enumerate(x.shape)], x.dtype)
        for x in (*inputs, expected)
    ]
    attributes = ", ".join(k if v is True else f"{k} = {v}" for k, v in options.items())
    check = make("attention", attributes, types[:-1], types[-1:])
    check(inputs, [expected], 16 * np.finfo(dtype).eps)
    if 2 in varies:
        with pytest.raises(package.KernelError, match=r"'array\.attention'"):
            check.function(inputs[0], inputs[1], inputs[2][:, :, :-1], inputs[3])


@pytest.mark.parametrize(
    ("heads", "shared", "depth", "dtype", "options"),
    [
        (6, 2, 64, "f2", {"last": True}),
        (2, 2, 20, "f4", {"last": True, "window": 70, "softcap": 2.0}),
        (4, 1, 8, "f2", {"window": 3}),
    ],
)
def test_attention_to_a_cache(make, heads, shared, depth, dtype, options):
    """One query goes in runs of keys, and many in blocks."""
    random, options = np.random.default_rng(8), {"causal": True, **options}
    attributes = ", ".join(k if v is True else f"{k} = {v}" for k, v in options.items())
    query, cache = ((1, heads, None, depth), "f4"), ((1, shared, None, depth), dtype)
    check = make("attention", attributes, [query, cache, cache], [query])
    for queries, keys in [(1, 1), (1, 0), (1, 64), (1, 65), (1, 777), (3, 9), (7, 4), (200, 1300)]:
        inputs = [random.standard_normal((1, heads, queries, depth), np.float32)]
        inputs += [*random.standard_normal((2, 1, shared, keys, depth)).astype(dtype)]
        check(inputs, [attended(*inputs, **options).astype("f4")], 4e-6)


def check_transform(check, shape, dtype, axis, inverse):
    re, im = np.random.default_rng(7).standard_normal((2, *shape)).astype(dtype)
    y = re.astype("f8") + 1j * im
    if y.size:
        y = np.fft.ifft(y, axis=axis, norm="forward") if inverse else np.fft.fft(y, axis=axis)
    check([re, im], [y.real, y.imag], 16 * np.finfo(dtype).eps * max(shape[axis], 1) ** 0.5)


def test_one_compilation_transforms_any_length(make):
    matrix = ([None, None], "f4")
    check = make("fft", "axis = 1", [matrix] * 2, [matrix] * 2)
    for length in [*range(34), 64, 97, 360, 1024, 4099]:
        for rows in (0, 1, 3, 19):
            check_transform(check, (rows, length), "f4", 1, False)


@pytest.mark.parametrize(
    ("shape", "dtype", "axis", "inverse"),
    [((1001,), "f8", 0, True), ((2, 34, 5), "f8", 1, False), ((64, 512), "f4", 1, True)],
)
def test_transforms_of_static_lengths(make, shape, dtype, axis, inverse):
    parts = [(shape, dtype)] * 2
    check = make("fft", f"axis = {axis}" + ", inverse" * inverse, parts, parts)
    check_transform(check, shape, dtype, axis, inverse)


def test_threefry_gives_the_known_answers(make):
    """Those of Random123, which JAX's own tests use too."""
    inputs = np.uint32(
        [[0, 2**32 - 1, n] for n in (0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3)]
    )
    expected = np.uint32(
        [[0x6B200159, 0x1CB996FC, 0xC4923A9C], [0x99BA4EFE, 0xBB002BE7, 0x483DF7A0]]
    )
    words = ([None], "u4")
    make("threefry", "", [words] * 4, [words] * 2)(np.tile(inputs, 9), np.tile(expected, 9))


@pytest.mark.parametrize("shapes", [[()], [(0,), (5,), (999,)], [(2, 0, 3), (3, 2, 50)]])
def test_nonzero(make, shapes):
    rank = len(shapes[0])
    check = make("nonzero", "", [([None] * rank, "?")], [([None, rank], "i8")])
    for shape in shapes:
        for share in (0, 0.02, 0.5, 1):
            mask = np.asarray(np.random.default_rng(8).random(shape) < share)
            check([mask], [np.argwhere(mask)])


F, P = "tensor<4x6xf32>", "tensor<4x6xi64>"
SCATTER = "indexed = array<i64: 0>, along = array<i64: -1, 1>"


@pytest.mark.parametrize(
    ("op", "attributes", "operands", "results", "message"),
    [
        ("sort", "axis = 2", [F], [F, P], "has axis 2, which 'tensor<4x6xf32>' lacks"),
        ("sort", "axis = -1", [F], [F, P], "has axis -1"),
        ("sort", "axis = 0, keys = 2", [F], [F, P], "no more keys than inputs"),
        ("sort", "axis = 0", [F], [P], "needs a result for each input"),
        ("sort", "axis = 0", [F, "tensor<4xf32>"], [F, F, P], "needs an input that is a"),
        ("top_k", "axis = 0", [F, "index"], [P, P], "needs a result that is a"),
        ("scatter set", SCATTER, [F, F], [F], "an axis in 'indexed' for each index"),
        ("scatter set", SCATTER, [F, F, "tensor<4x2xi64>"], [F], "that broadcasts to"),
        ("scatter set", SCATTER.replace("-1", "1"), [F, F, P], [F], "different numbers below 2"),
        ("scan set", "axis = 0", [F], [F], "combines by add"),
        ("scan add", "axis = 0", [F], [F, P], "positions only for an inclusive max or min"),
        ("scan logaddexp", "axis = 0", [P], [P], "needs floats"),
        ("attention", "", [F, "tensor<4x5xf32>", F], [F], "needs a key that is a"),
        ("attention", "", [F, F, F, P], [F], "needs a mask of floats or of i1"),
        ("fft", "axis = 0", [F, "tensor<4x6xf64>"], [F, F], "needs an imaginary part"),
        ("nonzero", "", ["tensor<4xi1>"], [P], "needs a result that is a 'tensor<?x1xi64>'"),
    ],
)
def test_a_malformed_op_is_refused(pleat, op, attributes, operands, results, message):
    source = program(op, attributes, operands, results)
    assert message in pleat("compile", "-", "-o", "f.o", input=source, status=1).stderr
