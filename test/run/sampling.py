"""Cases that are too slow for every run of the tests. PLEAT_EXHAUSTIVE=1 adds them."""

import os

IS_EXHAUSTIVE = bool(os.environ.get("PLEAT_EXHAUSTIVE"))


def rarely(*cases):
    return cases if IS_EXHAUSTIVE else ()
