"""JAX's symbolic dimensions as the builder's sizes, and back."""

import ast
import operator
from collections.abc import Callable, Iterable
from typing import Any

import jax

from pleat.frontends import builder as b
from pleat.frontends.jax import internals

OPERATIONS: dict[object, Callable[..., b.Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: lambda base, exponent: b.product([base] * exponent),
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": b.sizes.maximum,
    "min": b.sizes.minimum,
}


class Dimensions:
    def __init__(self) -> None:
        self._scope: Any = None
        self._symbols: dict[str, b.Symbolic] = {}
        self._sizes: dict[str, b.Size] = {}
        self._originals: dict[b.Size, Any] = {}

    def size(self, dimension: Any) -> b.Size:
        if not jax.export.is_symbolic_dim(dimension):
            return operator.index(dimension)
        # A dimension prints in the syntax of `jax.export.symbolic_shape`.
        self._scope, text = dimension.scope, str(dimension)
        if text not in self._sizes:
            tree = ast.parse(text.replace("^", "**"), mode="eval")
            self._sizes[text] = self._evaluate(tree.body)
            self._originals[self._sizes[text]] = dimension
        return self._sizes[text]

    def shape(self, dimensions: Iterable[Any]) -> b.Shape:
        return tuple(map(self.size, dimensions))

    def original(self, size: b.Size) -> Any:
        """The reverse of `size`."""
        if isinstance(size, b.Symbolic) and size not in self._originals:
            raise b.Unsupported(f"the size {size} must be known when the function is compiled")
        return self._originals.get(size, size) if isinstance(size, b.Symbolic) else size

    def check_constraints(self) -> None:
        """JAX has traced the function on the strength of these, so each call checks them."""
        graph = b.current()
        for left, is_equal, right, text in (
            internals.constraints_of(self._scope) if self._scope else ()
        ):
            more, less = self.size(left), self.size(right)
            if graph.can_see(more) and graph.can_see(less):
                graph.require(less, "==" if is_equal else "<=", more, f"the sizes must have {text}")

    def _evaluate(self, node: ast.expr) -> b.Size:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                if name not in self._symbols:
                    low, high = internals.bounds_of(name, self._scope)
                    self._symbols[name] = b.symbol(name, int(low), int(min(high, b.sizes.MAX_SIZE)))
                return self._symbols[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -self._evaluate(operand)
            case ast.BinOp(left, op, right):
                return OPERATIONS[type(op)](self._evaluate(left), self._evaluate(right))
            case ast.Call(ast.Name(name), operands):
                return OPERATIONS[name](*map(self._evaluate, operands))
        raise b.Unsupported(f"the size {ast.unparse(node)} is not understood")
