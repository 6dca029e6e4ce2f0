"""A line on the terminal that shows what a long run is doing."""

import shutil
import sys
import threading
import time
from typing import Self

PATIENCE = 1.0  # seconds before the line appears


class Progress:
    """A context. Call it with the stage that has begun."""

    def __init__(self) -> None:
        self._stage = ""
        self._finished = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __call__(self, stage: str) -> None:
        self._stage = stage

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._ticker.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        if self._ticker.is_alive():
            self._ticker.join()

    def _tick(self) -> None:
        start, width, pause = time.monotonic(), 0, PATIENCE
        while not self._finished.wait(pause):
            line = f"{self._stage} ({time.monotonic() - start:.0f} s)"
            line = line[: shutil.get_terminal_size().columns - 1]
            width, pause = max(width, len(line)), 0.2
            print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
