"""Draws the table that bench.py printed, as each implementation's speed over the fastest peer's."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

STYLES = {
    "pleat": ("Pleat", "#0072b2"),
    "onnxruntime": ("ONNX Runtime", "#999999"),
    "openvino": ("OpenVINO", "#e69f00"),
    "inductor": ("torch.compile", "#cc79a7"),
}
BAR_GROUP_WIDTH = 0.8


def read_milliseconds(lines: list[str]) -> dict[str, dict[str, float]]:
    labels = next(line.split() for line in lines if line.startswith("model "))[1:-1]
    rows = [line.split() for line in lines if len(line.split()) == 2 * len(labels) + 2]
    return {
        row[0]: {
            label: float(cell.split("/")[0])
            for label, cell in zip(labels, row[1:-1:2], strict=True)
            if label in STYLES
        }
        for row in rows
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output, times = parser.parse_args().output, read_milliseconds(sys.stdin.readlines())
    pyplot = import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pleat"})
    figure, axes = pyplot.subplots(figsize=(9, 3), layout="constrained")
    best = [min(t for label, t in row.items() if label != "pleat") for row in times.values()]
    labels = list(next(iter(times.values())))
    width = BAR_GROUP_WIDTH / len(labels)
    for number, label in enumerate(labels):
        speeds = [least / row[label] for least, row in zip(best, times.values(), strict=True)]
        places = [place + (number - (len(labels) - 1) / 2) * width for place in range(len(times))]
        bars = axes.bar(places, speeds, width, label=STYLES[label][0], color=STYLES[label][1])
        if label == "pleat":
            axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.set_xticks(range(len(times)), [name.replace("_", "\n") for name in times], fontsize=9)
    axes.set_ylabel("speed over the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(labels), frameon=False)
    figure.savefig(output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
