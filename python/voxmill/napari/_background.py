"""Work off the GUI thread, which can be cancelled."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

from ._result import Progress


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


class _Switch:
    """Holds the flag of the current task, and outlives the QObject whose end must set it."""

    def __init__(self) -> None:
        self.stop = threading.Event()

    def cancel(self, *_: object) -> None:
        self.stop.set()


class Background(QObject):
    """Runs one task at a time. A new one cancels the last, whose outcome is then dropped."""

    progressed = Signal(float)
    failed = Signal(str)
    cancelled = Signal()
    _reported = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.is_busy = False
        self._switch, self._turn = _Switch(), threading.Lock()
        self._reported.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        self.destroyed.connect(partial(_Switch.cancel, self._switch))

    def start(self, task: Callable[[Progress], Any], on_done: Callable[[Any], None]) -> None:
        """`task` passes its argument to the job. `on_done` gets its result on the GUI thread."""
        self.drop()
        self.is_busy = True
        threading.Thread(target=self._work, args=(task, on_done, self._switch.stop)).start()

    def cancel(self) -> None:
        """The outcome is still delivered, since the task may be past stopping."""
        self._switch.cancel()

    def drop(self) -> None:
        self.cancel()
        self._switch.stop, self.is_busy = threading.Event(), False

    def _work(
        self, task: Callable[[Progress], Any], on_done: Callable[[Any], None], stop: threading.Event
    ) -> None:
        def report(call: Callable[[], None]) -> None:
            with contextlib.suppress(RuntimeError):  # The widget has been deleted.
                self._reported.emit(stop, call)

        def progress(done: int, total: int) -> None:
            if stop.is_set() or not threading.main_thread().is_alive():
                raise CancelledError
            report(lambda: self.progressed.emit(done / max(total, 1)))

        outcome: Callable[[], None]
        with self._turn:
            try:
                progress(0, 1)
                outcome = partial(on_done, task(progress))
            except CancelledError:
                outcome = self._emit_cancelled
            except Exception as error:
                outcome = partial(self._emit_failed, one_line(error))
        report(partial(self._finish, outcome))

    def _emit_cancelled(self) -> None:
        self.cancelled.emit()

    def _emit_failed(self, message: str) -> None:
        self.failed.emit(message)

    def _finish(self, outcome: Callable[[], None]) -> None:
        self.is_busy = False
        outcome()

    def _deliver(self, stop: threading.Event, call: Callable[[], None]) -> None:
        if stop is self._switch.stop:
            call()
