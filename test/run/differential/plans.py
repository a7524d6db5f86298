"""The plans that a program's flags draw, and how often each setting takes each value."""

import collections
import json
import subprocess

MOST_VALUES_SHOWN = 12


def draw(executable, program):
    """The text of a file of plans, or None if the compiler fails before it has them all."""
    command = ["prlimit", "--cpu=60", "--core=0", executable, "tune", "-", "--budget=0", "-o=-"]
    done = subprocess.run(
        [*command, *program.flags], input=program.source, text=True, capture_output=True
    )
    return None if done.returncode else done.stdout


def settings_of(plan):
    for name, value in plan.items():
        if name == "parts":
            yield from (setting for part in value for setting in settings_of(part))
        else:
            yield name, json.dumps(value)


def print_settings(plans):
    counts = collections.defaultdict(collections.Counter)
    for plan in plans:
        for name, value in settings_of(plan):
            counts[name][value] += 1
    for name, values in sorted(counts.items()):
        common = ", ".join(f"{value} x{n}" for value, n in values.most_common(MOST_VALUES_SHOWN))
        print(f"{name:12} {values.total():6} drawn, {len(values):4} values: {common}")
