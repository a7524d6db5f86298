"""Which of PyTorch's ops can be compiled."""

from pleat.frontends.torch import control, ops
from pleat.frontends.torch.composites import COMPOSITES
from pleat.frontends.torch.registry import RULES

__all__ = ["ops", "supported_ops"]


def supported_ops() -> list[str]:
    """The ops that have a rule. Any op that PyTorch decomposes into these is compiled too."""
    packets = {".".join(name.split(".")[:2]) for name in (*RULES, *COMPOSITES)}
    packets = {name for name in packets if not name.startswith("pleat.")}
    return sorted(packets | {f"higher_order.{name}" for name in control.RULES})
