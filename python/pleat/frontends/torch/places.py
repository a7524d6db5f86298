"""Where in the user's model a node of a graph comes from."""

import re
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch

from pleat.frontends import builder as b

# The attribute under which the user's module is exported.
ROOT = "module"

_FRAME = re.compile(r'File "(.+)", line (\d+)')
LIBRARIES = tuple(f"{Path(file).parent}/" for file in (torch.__file__, __file__))
# Dynamo spells a path as Python would reach it.
_SELF = re.compile(r"^[LG]\['(self|mod)'\]\.?")


def user_frame(stack: str) -> tuple[str | None, int]:
    """The innermost line that is neither PyTorch's nor the importer's."""
    for file, line in reversed(_FRAME.findall(stack)):
        if not file.startswith((*LIBRARIES, "<eval_with_key>")):
            return file, int(line)
    return None, 0


def without_root(path: str, root: str = ROOT) -> str:
    return "" if path == root else path.removeprefix(f"{root}.")


def at_node(node: torch.fx.Node, root: str, *, is_nested: bool) -> AbstractContextManager[None]:
    """Names a layer by its path, and an op outside all layers as the graph does."""
    layers = list((node.meta.get("nn_module_stack") or {}).values())
    path = without_root(_SELF.sub("", layers[-1][0]), root) if layers else ""
    file, line = user_frame(node.meta.get("stack_trace") or "")
    if is_nested and not path and not file:
        return nullcontext()
    return b.current().at(path or node.name, file, line)
