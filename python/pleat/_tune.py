"""`pleat tune`, on arrays."""

import tempfile
from typing import Unpack

from numpy.typing import ArrayLike

from pleat._compile import Options, PathLike, prepare_job
from pleat._report import save_inputs


def tune(
    source: PathLike | bytes,
    output: PathLike,
    *arguments: ArrayLike,
    budget: float = 60,
    entry: str | None = None,
    **options: Unpack[Options],
) -> str:
    """Searches for about `budget` seconds, and saves the fastest plans in `output`, for `plans=`.

    The function runs on `arguments`, or else on random ones. Gives what the search reported.
    """
    words = [f"-o={output}", f"--budget={budget}", *([f"--entry={entry}"] if entry else [])]
    with tempfile.TemporaryDirectory(prefix="pleat-") as folder:
        inputs = save_inputs(arguments, folder)
        return prepare_job(source, **options).run("tune", [*words, *inputs])[1]
