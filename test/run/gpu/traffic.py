"""Follows the indices of scheduled IR through a first workgroup, to see what memory it touches."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

WARP, BANKS, SECTOR = 32, 32, 32
ARITHMETIC = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "divui": np.floor_divide,
    "floordivsi": np.floor_divide,
    "remui": np.remainder,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "select": np.where,
    "cmpi sge": np.greater_equal,
    "cmpi slt": np.less,
}
NAME = r"%[\w#-]+"
ACCESS = rf"(?:memref|vector)\.(?:load|store {NAME},) ({NAME})\[({NAME})\].*memref<\S*?[if](\d+)\b"


@dataclass
class Launch:
    shared: set
    threads: int
    shared_accesses: int = 0
    conflicts: int = 0
    # The bytes of each buffer that each warp uses.
    used: dict = field(default_factory=lambda: defaultdict(set))

    def add(self, buffer, addresses, size, mask):
        if buffer not in self.shared:
            for thread in np.flatnonzero(mask):
                start = int(addresses[thread])
                self.used[buffer, thread // WARP].update(range(start, start + size))
            return
        self.shared_accesses += 1
        together = min(WARP, 4 * BANKS // size)
        for first in range(0, self.threads, together):
            starts = addresses[first : first + together][mask[first : first + together]]
            words = np.unique((starts[:, None] + np.arange(size)) // 4)
            self.conflicts += np.bincount(words % BANKS, minlength=1).max(initial=1) - 1

    @property
    def coalescing(self):
        """The share of the sectors that a warp moves in one trip of its loops which it uses."""
        sectors = sum(len({byte // SECTOR for byte in each}) for each in self.used.values())
        return sum(map(len, self.used.values())) / (SECTOR * sectors)


def trace(text, size=512):
    """Each dynamic size is `size`. Gives the launches that run."""
    values, masks, launches = {}, [np.True_], []
    for line in map(str.strip, text.splitlines()):
        names = re.findall(NAME, line.partition(" : ")[0])
        if line.startswith("}"):
            ended = masks.pop()
            masks += [masks[-1] & ~ended] * line.endswith("{")
        elif line.startswith("gpu.launch"):
            launch = Launch(set(re.findall(rf"({NAME}) : memref", line)), int(values[names[13]]))
            values |= dict.fromkeys(names[:3], 0) | {names[9]: np.arange(launch.threads)}
            launches += [launch] * bool(masks[-1])
            masks.append(masks[-1] & np.ones(launch.threads, bool))
        elif loop := re.search(rf"scf.for ({NAME}) = ({NAME}) to ({NAME})", line):
            values[loop[1]] = values[loop[2]]
            masks.append(masks[-1] & (values[loop[2]] < values[loop[3]]))
        elif line.endswith("{"):
            test = re.search(rf"scf.if ({NAME})", line)
            masks.append(masks[-1] & (values.get(test[1], np.True_) if test else True))
        elif (access := re.search(ACCESS, line)) and masks[-1].ndim and masks[-1].any():
            width, lanes = int(access[3]) // 8, re.search(r"vector<(\d+)x", line)
            addresses = np.broadcast_to(values[access[2]], launch.threads) * width
            launch.add(access[1], addresses, width * int(lanes[1] if lanes else 1), masks[-1])
        elif constant := re.search(r"arith.constant (-?\d+) : index", line):
            values[names[0]] = np.int64(constant[1])
        elif "memref.dim" in line:
            values[names[0]] = np.int64(size)
        elif op := re.search(r"= arith\.(cmpi \w+|\w+)", line):
            values.pop(names[0], None)
            if op[1] in ARITHMETIC and all(name in values for name in names[1:]):
                with np.errstate(all="ignore"):
                    values[names[0]] = ARITHMETIC[op[1]](*map(values.get, names[1:]))
    return launches
