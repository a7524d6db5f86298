"""Imports PyTorch's modules; see docs/using/pytorch.md.

`capture` traces a module, `translation` turns an FX graph into calls of the builder by the rules in
`ops`, `importing` gives the program its signature, and `model` calls it.
"""

from pleat.frontends.torch.coverage import supported_ops
from pleat.frontends.torch.model import CompiledModule

__all__ = ["CompiledModule", "supported_ops"]
