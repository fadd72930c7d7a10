"""Timing, checking and describing one row of the benchmark."""

import importlib
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

MEAN, DEVIATION = 1000, 100
# The accuracy rule for the largest likely input, once for us and once for the peer.
TOLERANCE = 2 * 1e-5 * (MEAN + 6 * DEVIATION)
# Seconds after which three repeats are enough.
PATIENCE = 1.0
BACKGROUND = "subtract-background 1,5,5 border=nearest"
BACKGROUND_PROJECTION = f"{BACKGROUND} ! project max"

# A NumPy or a CuPy array.
Array = Any
Work = Callable[[], object]
# Of our result, a peer's, and the peer's name.
Check = Callable[[Array, Array, str], object]
Window = tuple[int, int, int]


class Absent(Exception):
    """This machine lacks something that the row needs."""


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Measurement:
    """Our rate beside a peer's and the hardware's, in `unit`. An absent peer has no rate."""

    unit: str
    rate: float
    peer: str
    peer_rate: float | None
    ceiling: float | None
    details: Mapping[str, float] = field(default_factory=dict)

    @property
    def ratio(self) -> float | None:
        return None if self.peer_rate is None else self.rate / self.peer_rate


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def optional_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def required_module(name: str) -> Any:
    module = optional_module(name)
    if module is None:
        raise Absent(f"the Python module {name} is not installed")
    return module


def median_seconds(work: Work, repeats: int) -> float:
    """After one run to warm up. The work must have finished when it returns."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        if len(times) >= 3 and sum(times) > PATIENCE:
            break
    return statistics.median(times)


def peer_seconds(
    peer: str, prepare: Callable[[], Work], repeats: int, check: Work = lambda: None
) -> float | None:
    """None for a peer that is missing or fails, so that the row still shows our own rate."""
    try:
        seconds = median_seconds(prepare(), repeats)
        check()
        return seconds
    except Exception as error:
        print(f"{peer} is left out: {type(error).__name__}: {error}", flush=True)
        return None


def fastest(forms: Mapping[str, Work], repeats: int) -> tuple[str, float]:
    """The name and the seconds of the best form. The forms run in order."""
    seconds = {name: median_seconds(work, repeats) for name, work in forms.items()}
    return min(seconds.items(), key=lambda item: item[1])


def in_turns(ours: Work, forms: Mapping[str, Work], rounds: int) -> tuple[float, str, float]:
    """Our seconds, and as `fastest`. A shared CPU's speed drifts, so ours and theirs alternate."""
    works = [ours, *forms.values()]
    times: list[list[float]] = [[] for _ in works]
    for _ in range(1 + rounds):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    seconds, *theirs = (statistics.median(taken[1:]) for taken in times)
    return seconds, *min(zip(forms, theirs, strict=True), key=lambda item: item[1])


def check_shape(ours: Array, theirs: Array, peer: str) -> None:
    if ours.shape != theirs.shape:
        raise WrongResult(f"the shape is {ours.shape}, but {theirs.shape} from {peer}")


def check_same(ours: Array, theirs: Array, peer: str) -> None:
    check_shape(ours, theirs, peer)
    if wrong := int((ours != theirs).sum()):
        raise WrongResult(f"{wrong} of {ours.size} values differ from those of {peer}")


def check_quotients(ours: Array, theirs: Array, peer: str) -> None:
    """The accuracy rule for a division, whose inputs' size does not count."""
    check_shape(ours, theirs, peer)
    worst = float(abs(ours / theirs - 1).max())
    if not worst <= 2e-5:
        raise WrongResult(f"differs from {peer} by up to {worst:.3g} of the result")


def check_near_peer(ours: Array, theirs: Array, peer: str) -> float:
    """The mean difference from a peer that approximates. It shows that both did the same job."""
    check_shape(ours, theirs, peer)
    gap = float(abs(ours - theirs).mean())
    if not gap <= DEVIATION / 50:
        raise WrongResult(f"differs from {peer} by {gap:.3g} on average")
    return gap


def check_close(ours: Array, theirs: Array, peer: str) -> None:
    check_shape(ours, theirs, peer)
    # Outputs start as NaN, which a voxel that was never written carries into the maximum.
    worst = float(abs(ours - theirs).max())
    if not worst <= TOLERANCE:
        raise WrongResult(f"differs from {peer} by up to {worst:.3g}; {TOLERANCE:.3g} is allowed")


def moved_bytes(*arrays: Array) -> int:
    """The least that a job must read and write."""
    return sum(array.nbytes for array in arrays)
