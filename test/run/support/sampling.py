"""What the tests cover. PLEAT_EXHAUSTIVE=1 adds the slow cases, and PLEAT_DEVICE names a GPU."""

import os

IS_EXHAUSTIVE = bool(os.environ.get("PLEAT_EXHAUSTIVE"))
DEVICE = os.environ.get("PLEAT_DEVICE", "llvmpipe")


def rarely(*cases):
    return cases if IS_EXHAUSTIVE else ()
