"""What the tests cover. PLEAT_EXHAUSTIVE=1 adds the slow cases, and PLEAT_DEVICE names a GPU."""

import os
from pathlib import Path

IS_EXHAUSTIVE = bool(os.environ.get("PLEAT_EXHAUSTIVE"))
DEVICE = os.environ.get("PLEAT_DEVICE", "llvmpipe")
# A newer one than Debian's, with cooperative matrices. `scripts/setup test` installs it.
LAVAPIPE = Path(__file__).parents[3] / ".venv/lavapipe"


def rarely(*cases):
    return cases if IS_EXHAUSTIVE else ()
