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
    """Searches for about `budget` seconds, and saves the fastest plans in `output`, for `plans=`.

    The function runs on `arguments` and `weights`, or on random ones. Gives the search's report.
    """
    words = [f"-o={output}", f"--budget={budget}", *([f"--entry={entry}"] if entry else [])]
    program, weights = open_source(source, weights)
    with tempfile.TemporaryDirectory(prefix="pleat-") as folder, pass_weights(weights) as given:
        inputs = save_inputs(arguments, folder)
        return prepare_job(program, **options).run("tune", [*words, *inputs, *given])[1]
