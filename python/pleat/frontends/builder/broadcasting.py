"""NumPy's broadcasting, also for sizes that may turn out to be 1 at run time."""

from collections.abc import Sequence

from pleat.frontends.builder import sizes
from pleat.frontends.builder.errors import Unsupported
from pleat.frontends.builder.formulas import access, formula, indices_within, loops
from pleat.frontends.builder.graph import current
from pleat.frontends.builder.sizes import Shape, Size
from pleat.frontends.builder.tensor import Tensor
from pleat.frontends.builder.text import Block
from pleat.frontends.builder.values import full


def _stretch(x: Tensor, axis: int, size: Size) -> Tensor:
    """Usually nothing has to be done, and a branch then costs less than an index that varies."""
    graph, shape = current(), (*x.shape[:axis], size, *x.shape[axis + 1 :])
    is_same, branches = graph.compare("eq", x.shape[axis], size), []
    for repeats in (False, True):
        with graph.inside(Block(graph.block)) as block:
            if repeats:
                graph.require(x.shape[axis], "==", 1, "the sizes do not broadcast")
                names = loops(x.ndim)
                source = access("X", ["0" if a == axis else n for a, n in enumerate(names)])
                y = formula(f"{access('O', names)} = {source}", shape, x.dtype, X=x)
            else:
                y = graph.retype(x, shape)
            graph.emit(f"scf.yield {y.name} : {y.type}", 0, has_effect=True)
        branches.append(block.render())
    key = ("stretch", x.name, shape)
    if not (known := graph.block.find(key)):
        text = f"scf.if {is_same} -> ({y.type}) {{\n{branches[0]}}} else {{\n{branches[1]}}}"
        known = graph.block.known[key] = graph.emit(text)
    return Tensor(known[0], shape, x.dtype)


def align(x: Tensor, shape: Shape) -> Tensor:
    """`x`, with each size that of `shape`, counted from the right, or else the number 1."""
    if x.ndim > len(shape):
        raise Unsupported(f"the shape {list(x.shape)} does not broadcast to {list(shape)}")
    tail = shape[len(shape) - x.ndim :]
    wanted = [1 if have == 1 else want for have, want in zip(x.shape, tail, strict=True)]
    if x.splat is not None and tuple(wanted) != x.shape:
        for have, want in zip(x.shape, wanted, strict=True):
            if not sizes.may_stretch(have, want):
                current().require(have, "==", want, "the sizes do not broadcast")
        return full(wanted, x, x.dtype)
    for axis, want in enumerate(wanted):
        if x.shape[axis] != want and sizes.may_stretch(x.shape[axis], want):
            x = _stretch(x, axis, want)
    return current().retype(x, wanted)


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    shape = sizes.as_shape(shape)
    x = align(x, shape)
    if x.shape == shape:
        return x
    if x.splat is not None:
        return full(shape, x.splat[()], x.dtype)
    names = loops(len(shape))
    source = access("X", indices_within(x.shape, names))
    return formula(f"{access('O', names)} = {source}", shape, x.dtype, X=x)


def broadcast_arrays(*tensors: Tensor) -> list[Tensor]:
    shape = sizes.broadcast_shapes(*(x.shape for x in tensors))
    return [broadcast_to(x, shape) for x in tensors]
