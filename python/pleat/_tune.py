"""`pleat tune`, on arrays."""

import tempfile
from typing import Unpack

from numpy.typing import ArrayLike

from pleat._compile import Options, PathLike, Source, open_source, pass_weights, prepare_job
from pleat._report import save_inputs
from pleat._weights import Weights


def tune(
    source: Source,
    output: PathLike,
    *arguments: ArrayLike,
    budget: float = 60,
    entry: str | None = None,
    weights: Weights | None = None,
    **options: Unpack[Options],
) -> str:
    """Times other ways of computing each fusion group, and saves the fastest plans in a file.

    Args:
        source: The program, in any form that `compile` takes.
        output: The file of plans to write or update. Pass it as `plans` when you compile.
        *arguments: The arguments to time the function on, as for `profile`.
        budget: Roughly how many seconds to search. With 0, nothing runs, and the compiler's own
            plans are written.
        entry: The function to tune. By default it is the only public one, or else `main`.
        weights: The program's weights. By default they are a model's own, or else random.
        **options: The compiler's options. Use the same ones that you will compile with.

    Returns:
        A report of the search, as text.

    Raises:
        CompileError: The program is invalid, or it failed as it ran.
    """
    words = [f"-o={output}", f"--budget={budget}", *([f"--entry={entry}"] if entry else [])]
    program, weights = open_source(source, weights)
    with tempfile.TemporaryDirectory(prefix="pleat-") as folder, pass_weights(weights) as given:
        inputs = save_inputs(arguments, folder)
        return prepare_job(program, **options).run("tune", [*words, *inputs, *given])[1]
