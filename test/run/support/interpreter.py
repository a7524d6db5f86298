"""Calls the reference interpreter through `pleat-reference`."""

import json
import subprocess

import numpy as np


class Interpreter:
    def __init__(self, build, folder, tables=()):
        command = [build / "bin" / "pleat-reference", *(f"--ops={table}" for table in tables)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.folder = folder

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def save(self, stem, arrays):
        paths = [str(self.folder / f"{stem}{number}.npy") for number in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            np.save(path, array)
        return paths

    def ask(self, source, *arrays, actual=(), **keys):
        """The reply to one call."""
        inputs, actual = self.save("in", arrays), self.save("actual", actual)
        request = {"source": source, "inputs": inputs, "actual": actual, **keys}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def run(self, source, *arrays, results=1, flags=(), **keys):
        """Stands in for the fixture `run`."""
        outputs = [str(self.folder / f"out{number}.npy") for number in range(results)]
        strict = "--strict-fp" in flags
        reply = self.ask(source, *arrays, outputs=outputs, strict_fp=strict, **keys)
        assert reply["status"] == "ok", reply["message"]
        return [np.load(output) for output in outputs]
