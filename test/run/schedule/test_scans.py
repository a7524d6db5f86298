"""Scans in the spellings that front ends emit, and nests that only look like one."""

import numpy as np
import pytest

PRELUDE = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %m = memref.dim %x, %c0 : !m
  %n = memref.dim %x, %c1 : !m
  %last = arith.subi %n, %c1 : index
  %lower = arith.subi %m, %c1 : index
"""


def rows(body, start="%c0", before="", after="", loop="scf.for %i = %c0 to %m step %c1"):
    return f"{loop} {{\n{before}\nscf.for %j = {start} to %n step %c1 {{\n{body}\n}}\n{after}\n}}"


def accumulate(previous, here="%i, %j"):
    return f"""
      %back = arith.subi %j, %c1 : index
      %up = arith.subi %i, %c1 : index
      %a = memref.load %y[{previous}] : !m
      %b = memref.load %x[{here}] : !m
      %s = ADD %a, %b : !e
      memref.store %s, %y[{here}] : !m"""


def carried(outer, inner, place):
    return f"""scf.for %i = %c0 to {outer} step %c1 {{
      %zero = arith.constant ZERO : !e
      %total = scf.for %j = %c0 to {inner} step %c1 iter_args(%a = %zero) -> !e {{
        %r = arith.subi %last, %j : index
        %b = memref.load %x[{place}] : !m
        %s = ADD %a, %b : !e
        memref.store %s, %y[{place}] : !m
        scf.yield %s : !e
      }}
      {"memref.store %total, %t[%i] : !v" * (outer == "%m")}
    }}"""


def shifted(size, offset):
    slices = "\n".join(
        f"%{name} = memref.subview %{source}[{at}] [{size}] [1, 1] : !m to {type_}"
        for name, source, at, type_ in [
            ("old", "y", "0, 0", "FIRST"),
            ("new", "y", offset, "SHIFTED"),
            ("in", "x", offset, "SHIFTED"),
        ]
    )
    return f"{slices}\nlinalg.add ins(%old, %in : FIRST, SHIFTED) outs(%new : SHIFTED)"


def from_first(x, y):
    return np.c_[y[:, :1], x[:, 1:]].cumsum(1, x.dtype)


def second_order(x, y, t):
    for j in range(2, x.shape[1]):
        y[:, j] = y[:, j - 1] + y[:, j - 2] + x[:, j]
    return y, t


def diagonal(x, y, t):
    for j in range(1, x.shape[1]):
        y[1:, j] = y[:-1, j - 1] + x[1:, j]
    return y, t


def with_totals(y, t):
    return y, y[:, -1] if y.size else t


# Each takes x, y and t, and gives what y and t become.
CASES = {
    "iter_args": (
        carried("%m", "%n", "%i, %j"),
        lambda x, y, t: with_totals(x.cumsum(1, x.dtype), t),
    ),
    "columns": (carried("%n", "%m", "%j, %i"), lambda x, y, t: (x.cumsum(0, x.dtype), t)),
    "backwards": (
        carried("%m", "%n", "%i, %r"),
        lambda x, y, t: ((sums := x[:, ::-1].cumsum(1, x.dtype))[:, ::-1], sums[:, -1]),
    ),
    "through_memory": (rows(accumulate("%i, %back"), "%c1"), lambda x, y, t: (from_first(x, y), t)),
    "parallel": (
        rows(accumulate("%i, %back"), "%c1", loop="scf.parallel (%i) = (%c0) to (%m) step (%c1)"),
        lambda x, y, t: (from_first(x, y), t),
    ),
    "first_step_apart": (
        rows(f"""
          %first = arith.cmpi eq, %j, %c0 : index
          scf.if %first {{
            %b = memref.load %x[%i, %j] : !m
            memref.store %b, %y[%i, %j] : !m
          }} else {{
            {accumulate("%i, %back")}
            memref.store %s, %t[%i] : !v
          }}"""),
        lambda x, y, t: with_totals(x.cumsum(1, x.dtype), t) if x.shape[1] > 1 else (x, t),
    ),
    "exclusive_in_place": (
        rows("""
          %a = memref.load %t[%i] : !v
          %b = memref.load %y[%i, %j] : !m
          %s = ADD %a, %b : !e
          memref.store %a, %y[%i, %j] : !m
          memref.store %s, %t[%i] : !v"""),
        lambda x, y, t: ((sums := np.c_[t, y].cumsum(1, x.dtype))[:, :-1], sums[:, -1]),
    ),
    "second_order": (
        rows(
            accumulate("%i, %back").replace(
                "%s = ADD %a,",
                """
              %far = arith.subi %j, %c2 : index
              %f = memref.load %y[%i, %far] : !m
              %both = ADD %a, %f : !e
              %s = ADD %both,""",
            ),
            "%c2",
        ),
        second_order,
    ),
    "slices": (shifted("%m, %last", "0, 1"), lambda x, y, t: (from_first(x, y), t)),
    "slices_of_rows": (shifted("%lower, %n", "1, 0"), lambda x, y, t: (from_first(x.T, y.T).T, t)),
    # In these, the order of the rows or of the loads matters.
    "diagonal": (
        rows(accumulate("%up, %back"), "%c1", loop="scf.for %i = %c1 to %m step %c1"),
        diagonal,
    ),
    "one_total": (
        rows("""
          %a = memref.load %t[%c0] : !v
          %b = memref.load %x[%i, %j] : !m
          %s = ADD %a, %b : !e
          memref.store %s, %y[%i, %j] : !m
          memref.store %s, %t[%c0] : !v"""),
        lambda x, y, t: (
            (sums := np.r_[t[0], x.ravel()].cumsum(0, x.dtype))[1:].reshape(x.shape),
            np.r_[sums[-1], t[1:]],
        ),
    ),
    "loaded_before": (
        rows(
            accumulate("%i, %back"),
            "%c1",
            before="%kept = memref.load %y[%i, %last] : !m",
            after="memref.store %kept, %t[%i] : !v",
        ),
        lambda x, y, t: (from_first(x, y), y[:, -1]),
    ),
}
ORDERED = {"diagonal", "one_total", "loaded_before", "slices_of_rows"}
ELEMENTS = {"float32": "f32", "float64": "f64", "int32": "i32", "int16": "i16"}


def source(names, dtype="float32", shape=("?", "?"), alias=False):
    """One function for each case, and one that calls them on operands of their own."""
    element, (m, n) = ELEMENTS[dtype], shape
    text = f"!e = {element}\n!m = memref<{m}x{n}x!e>\n!v = memref<{m}x!e>\n"
    for name in names:
        body = CASES[name][0].replace("ADD", f"arith.add{element[0]}")
        body = body.replace("ZERO", "0.0" if element[0] == "f" else "0")
        offset = 1 if name == "slices" else n
        for key, layout in {"FIRST": "", "SHIFTED": f", offset: {offset}"}.items():
            body = body.replace(key, f"memref<?x?x!e, strided<[{n}, 1]{layout}>>")
        text += f"func.func private @{name}(%x: !m, %y: !m, %t: !v) {{{PRELUDE}{body}\nreturn\n}}\n"
    arguments = ", ".join(f"%y{name}: !m, %t{name}: !v" for name in names)
    calls = "".join(
        f"call @{name}(%{f'y{name}' if alias else 'x'}, %y{name}, %t{name}) : (!m, !m, !v) -> ()\n"
        for name in names
    )
    return f"{text}func.func @main(%x: !m, {arguments}) {{\n{calls}return\n}}"


def check(run, names, dtype, shape, dynamic, flags=(), alias=False):
    random = np.random.default_rng(0)
    x, y = (random.normal(0, 50, shape).astype(dtype) for _ in "xy")
    t = y[:, 0] + x[:, 0]
    text = source(names, dtype, ("?", "?") if dynamic else shape, alias)
    results = run(text, x, *[y, t] * len(names), results=1 + 2 * len(names), flags=flags)[1:]
    for name, *actual in zip(names, results[::2], results[1::2], strict=True):
        with np.errstate(all="ignore"):
            expected = CASES[name][1](y if alias else x, y.copy(), t.copy())
        for result, want in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(result, want, err_msg=name, strict=True)


@pytest.mark.parametrize(
    ("dtype", "shape", "dynamic"),
    [
        ("float32", (45, 43), False),
        ("int32", (301, 531), True),
        ("float64", (6, 9), False),
        ("float32", (9, 1), True),
    ],
)
def test_scans_keep_their_order(run, dtype, shape, dynamic):
    check(run, list(CASES), dtype, shape, dynamic, ["--threads", "3", "--verify-each"])


def test_narrow_scans(run):
    check(run, ["iter_args", "columns"], "int16", (37, 83), False)


def test_an_input_that_is_also_the_output(run):
    check(run, ["iter_args", "first_step_apart"], "float32", (20, 20), False, alias=True)


def test_tensor_loops(run):
    text = """
    !t = tensor<3x20x?xf32>
    func.func @f(%x: !t) -> !t {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %c20 = arith.constant 20 : index
      %low = arith.constant -1.0e30 : f32
      %n = tensor.dim %x, %c2 : !t
      %empty = tensor.empty(%n) : !t
      %all = scf.for %b = %c0 to %c3 step %c1 iter_args(%u = %empty) -> !t {
        %plane = scf.for %i = %c0 to %c20 step %c1 iter_args(%v = %u) -> !t {
          %row:2 = scf.for %j = %c0 to %n step %c1 iter_args(%w = %v, %a = %low) -> (!t, f32) {
            %e = tensor.extract %x[%b, %i, %j] : !t
            %most = arith.maximumf %a, %e : f32
            %next = tensor.insert %most into %w[%b, %i, %j] : !t
            scf.yield %next, %most : !t, f32
          }
          scf.yield %row#0 : !t
        }
        scf.yield %plane : !t
      }
      return %all : !t
    }"""
    x = np.random.default_rng(0).normal(size=(3, 20, 37)).astype("f4")
    x[1, 4, 9] = np.nan
    np.testing.assert_array_equal(run(text, x)[0], np.maximum.accumulate(x, 2))


def test_which_nests_become_vectors(pleat):
    flags = ["--cpu", "x86-64-v3", "--print-after", "schedule", "-o", "out.mlir"]
    functions = pleat("compile", "-", *flags, input=source(CASES)).stderr.split("func.func ")
    for name in CASES:
        [function] = [text for text in functions if text.startswith(f"private @{name}(")]
        assert ("vector.store" in function) == (name not in ORDERED), name
