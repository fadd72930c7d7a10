"""Input files that stay open between jobs."""

from __future__ import annotations

import glob
import os
import sys
from typing import Any

from . import _core
from ._calibration import Calibration
from ._types import is_url, shown

# Reader plug-ins run in this same Python, with this same package.
if sys.executable:
    _start = os.path.join(os.path.dirname(os.path.abspath(__file__)), "readers", "_start.py")
    _core.set_readers_command(tuple(map(os.fsencode, (sys.executable, "-P", _start))))


def open_source(
    names: tuple[bytes, ...], axes: str | None, join: str | None, calibration: Calibration | None
) -> _core.Source:
    return _core.source_open(names, axes, join, *(calibration.for_files() if calibration else ()))


class Files:
    """An open source. It opens again after a fork or unpickling, unless the files have changed."""

    def __init__(
        self,
        names: tuple[bytes, ...],
        axes: str | None,
        join: str | None,
        calibration: Calibration | None,
    ) -> None:
        self._handle, self._process = open_source(names, axes, join, calibration), os.getpid()
        # Absolute, so that another process, or this one after a chdir, opens the same files.
        self.names = tuple(map(_absolute, names))
        self.axes, self.join, self.calibration = axes, join, calibration
        self.info, self.format, self.warnings, self.fingerprint = _core.source_info(self._handle)

    def source(
        self,
        axes: str | None = None,
        join: str | None = None,
        calibration: Calibration | None = None,
    ) -> _core.Source:
        """The open source, or a new one if an argument overrides how it was opened."""
        if axes is not None or join is not None or calibration is not None:
            merged = calibration.over(self.calibration) if calibration else self.calibration
            return self._reopen(axes or self.axes, join or self.join, merged)
        # Another thread may have held one of the source's locks at a fork.
        if self._process != os.getpid():
            self._handle = self._reopen(self.axes, self.join, self.calibration)
            self._process = os.getpid()
        return self._handle

    def _reopen(
        self, axes: str | None, join: str | None, calibration: Calibration | None
    ) -> _core.Source:
        handle = open_source(self.names, axes, join, calibration)
        self.check_unchanged(_core.source_info(handle)[3])
        return handle

    def check_unchanged(self, fingerprint: int) -> None:
        if fingerprint != self.fingerprint:
            name = shown(self.names[0])
            raise OSError(f"{name}: the files have changed since they were opened: open them again")

    def arguments(self) -> tuple[Any, ...]:
        """What opens the same image, in built-in types."""
        return self.names, self.axes, self.join, self.calibration and tuple(self.calibration)

    def __reduce__(self) -> tuple[Any, ...]:
        return Files, (self.names, self.axes, self.join, self.calibration), (self.fingerprint,)

    def __setstate__(self, state: tuple[int]) -> None:
        self.check_unchanged(*state)


def _absolute(name: bytes) -> bytes:
    path, part = _core.split_name(name)
    return _absolute_path(path) + (b"::" + part if part else b"")


def _absolute_path(name: bytes) -> bytes:
    if is_url(name):
        return name
    if os.path.exists(name):
        return os.path.join(os.getcwdb(), name)
    if name.startswith(b"@"):
        return b"@" + os.path.join(os.getcwdb(), name[1:])
    return os.path.join(glob.escape(os.getcwdb()), name)
