"""A GPU's row beside several peers, of which the fastest counts."""

from collections.abc import Callable, Mapping

from machine import Machine
from measure import Array, Measurement, Work, peer_seconds

# Does the job once, and gives its result.
Peer = Callable[[], Array]


def beside_peers(
    machine: Machine,
    ours: tuple[str, float, float],
    peers: Mapping[str, Callable[[], Peer]],
    check: Callable[[Array, str], None],
) -> Measurement:
    """`ours` is the unit, the amount of work in it, and our seconds. Peers are prepared untimed."""
    unit, work, seconds = ours
    rates = {}
    for name, prepare in peers.items():
        results: list[Array] = []

        def start(prepare: Callable[[], Peer] = prepare, kept: list[Array] = results) -> Work:
            peer = prepare()
            return machine.finished(lambda: kept.__setitem__(slice(None), [peer()]))

        if taken := peer_seconds(name, start, 3):
            check(results[0], name)
            rates[name] = work / taken
    best = max(rates, key=rates.__getitem__, default=next(iter(peers)))
    return Measurement(unit, work / seconds, best, rates.pop(best, None), None, rates)
