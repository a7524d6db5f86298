"""The table of the ops that have a translation, and what a translation is told."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from pleat.frontends import builder as b
from pleat.frontends.torch.elements import numpy_type

if TYPE_CHECKING:
    from pleat.frontends.torch.translation import Translation

Rule = TypeVar("Rule", bound=Callable[..., Any])

_NAMESPACES = ("pleat.", "prims.", "transformers.")
# By names such as `aten.add`, for all overloads, and `aten.add.Tensor`.
RULES: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Call:
    """One use of an op. `arguments` and `expected` hold PyTorch's fake tensors."""

    translation: "Translation"
    op: Any
    arguments: Sequence[Any]
    expected: Any

    @property
    def name(self) -> str:
        return str(self.op.overloadpacket.__name__)

    @property
    def _first(self) -> Any:
        return self.expected[0] if isinstance(self.expected, tuple | list) else self.expected

    @property
    def dtype(self) -> b.DType:
        """Of the first result, and so the type to which PyTorch promotes the operands."""
        return numpy_type(self._first.dtype)

    @property
    def shape(self) -> b.Shape:
        """Of the first result."""
        return self.translation.symbols.shape(self._first)

    @property
    def shapes(self) -> list[b.Shape]:
        return [self.translation.symbols.shape(result) for result in self.expected]

    def promoted(self, x: b.Operand) -> b.Tensor:
        """`x` in the result's type."""
        return x.astype(self.dtype) if isinstance(x, b.Tensor) else b.full((), x, self.dtype)

    def wide(self, x: b.Operand) -> b.Tensor:
        """`x` in the type in which the result is computed. The result is then rounded once."""
        if isinstance(x, b.Tensor):
            return b.widen(x.astype(self.dtype))
        return b.full((), x, b.working_type(self.dtype))


def translates(names: str) -> Callable[[Rule], Rule]:
    """Registers a rule for ops of `aten`, unless a name starts with another namespace.

    A rule takes a `Call`, and then each argument of the op's schema in order, defaults included.
    It gives the results, with `None` for one that it cannot compute, or else `NotImplemented` to
    have the op decomposed.
    """

    def register(rule: Rule) -> Rule:
        for name in names.split():
            key = name if name.startswith(_NAMESPACES) else f"aten.{name}"
            if RULES.setdefault(key, rule) is not rule:
                raise ValueError(f"{key} has two rules")
        return rule

    return register


def find_rule(op: Any) -> Callable[..., Any] | None:
    return RULES.get(str(op)) or RULES.get(str(op.overloadpacket))


def by_schema(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    rest = op._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(each.name, each.default_value) for each in rest)]
