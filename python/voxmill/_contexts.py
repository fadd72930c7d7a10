"""Devices, and the contexts that keep them started between calls."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Sequence
from typing import NamedTuple

from . import _core
from ._types import Path

# Each holds its buffers, so only the last few are kept.
MAX_IDLE = 4

Settings = tuple[str | None, int, int, int, bytes | None, str | None]

_idle: list[tuple[Settings, _core.Context]] = []
_lock = threading.Lock()


class Device(NamedTuple):
    """A device, or a back end that has none, whose `note` then says what to install."""

    id: str
    backend: str
    name: str
    available: bool
    gpu: bool
    memory: int
    note: str


def devices() -> list[Device]:
    """What was found. An `id` can be given as `devices=`."""
    return [Device(*found) for found in _core.devices()]


def release() -> None:
    """Frees the threads, buffers and GPU memory that are kept between calls."""
    with _lock:
        _idle.clear()


def _positive(name: str, value: int | str) -> int:
    if isinstance(value, str) and name != "threads":
        return min(_core.parse_size(value), 2**62)
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        example = "" if name == "threads" else ' or a size such as "2G"'
        raise TypeError(f"{name} must be a whole number{example}, not {value!r}") from None
    if number < 1:
        raise ValueError(f"{name} must be at least 1, not {number}")
    return min(number, 2**30 if name == "threads" else 2**62)


def settings_of(
    devices: str | Sequence[str] | None = None,
    memory: int | str | None = None,
    device_memory: int | str | None = None,
    threads: int | None = None,
    scratch: Path | None = None,
    simd: str | None = None,
    **unknown: object,
) -> Settings:
    if unknown:
        raise TypeError(f"unknown option {next(iter(unknown))!r}: help(voxmill.run) lists them")
    return (
        devices if devices is None or isinstance(devices, str) else ",".join(devices),
        0 if memory is None else _positive("memory", memory),
        0 if device_memory is None else _positive("device_memory", device_memory),
        0 if threads is None else _positive("threads", threads),
        None if scratch is None else os.fsencode(os.path.abspath(scratch)),
        simd,
    )


DEFAULT_SETTINGS = settings_of()


class Borrowed:
    """Lends a context that no other call is using, so that threads, and callbacks that call us
    again, never wait for each other."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __enter__(self) -> _core.Context:
        with _lock:
            for index in range(len(_idle) - 1, -1, -1):
                if _idle[index][0] == self._settings:
                    self._context = _idle.pop(index)[1]
                    return self._context
        self._context = _core.context_create(*self._settings)
        return self._context

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is _core.DeviceError:
            return
        with _lock:
            _idle.append((self._settings, self._context))
            del _idle[:-MAX_IDLE]


def _forget() -> None:
    global _lock
    _lock = threading.Lock()
    _idle.clear()


os.register_at_fork(after_in_child=_forget)
