"""Getting a new array its memory ahead of the job."""

import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

BYTES_A_THREAD = 32 << 20


def fault_in(array: Any, threads: int | None) -> None:
    """Page faults in the middle of a job stall its stream of tiles; here they run side by side."""
    if not isinstance(array, np.ndarray) or array.nbytes < 4 * BYTES_A_THREAD:
        return
    count = min(threads or len(os.sched_getaffinity(0)), array.nbytes // BYTES_A_THREAD)
    parts = np.array_split(array.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE], count)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(np.copyto, parts, [np.uint8(0)] * count))
