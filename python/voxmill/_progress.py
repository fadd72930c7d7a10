"""The progress bar."""

import sys
import time

WIDTH = 20


class Bar:
    """Percent, rate and time left on stderr."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._shown = 0

    def __call__(self, done: int, total: int) -> None:
        share, seconds = done / max(total, 1), max(time.monotonic() - self._start, 1e-9)
        line = f"[{'#' * int(share * WIDTH):{WIDTH}}] {share:4.0%}"
        if done:
            line += f"  {done / seconds / 2**20:.0f} MiB/s  {seconds / share - seconds:.0f} s left"
        print("\r" + line.ljust(self._shown), end="", file=sys.stderr, flush=True)
        self._shown = len(line)

    def close(self) -> None:
        if self._shown:
            print(file=sys.stderr)
