"""The memory and CPU time that a plug-in's library may take."""

import mmap
import os
import resource
import signal

from ._voxels import MIB

# What a request may take whatever the size of its file.
LEAST_BYTES, LEAST_SECONDS = 512 * MIB, 20


class Limits:
    """They outlast the request that sets them, and so also hold for what a plug-in reads ahead."""

    def __init__(self) -> None:
        self._given = resource.getrlimit(resource.RLIMIT_DATA)
        self._sizes = os.open("/proc/self/statm", os.O_RDONLY)

    def allow(self, work: int, memory: int) -> None:
        """Only so much more memory and CPU time, for `work` bytes of input.

        A damaged length then gives MemoryError, and an endless loop ends the process with SIGPROF.
        """
        held = int(os.pread(self._sizes, 200, 0).split()[5]) * mmap.PAGESIZE
        most = min(held + LEAST_BYTES + memory, 2**62)
        if self._given[0] != resource.RLIM_INFINITY:
            most = min(most, self._given[0])
        resource.setrlimit(resource.RLIMIT_DATA, (most, self._given[1]))
        signal.setitimer(signal.ITIMER_PROF, min(LEAST_SECONDS + work / (4 * MIB), 1e6))

    def lift(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, self._given)
