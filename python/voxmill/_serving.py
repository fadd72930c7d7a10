"""Running a job while the caller's own thread makes its calls into Python.

That thread may hold a lock which the calls need, as it does inside h5py's visititems.
"""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any


class Server:
    """Makes calls on the thread in `serve`, for the threads that `ask`."""

    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._failure: BaseException | None = None

    def ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """From another thread. After any failure, it raises instead."""
        answer: Future[Any] = Future()
        self._requests.put((answer, function, arguments))
        while not self._failure:
            try:
                return answer.result(0.1)
            except TimeoutError:
                continue
        raise CancelledError

    def serve(self, work: Callable[[], Any]) -> Any:
        """Runs the work in a thread, and answers until it ends."""
        outcome: Future[Any] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as failure:
                outcome.set_exception(failure)
            self._requests.put(None)

        # A daemon, so that a second Ctrl-C ends the process.
        thread = threading.Thread(target=run, daemon=True)
        try:
            thread.start()
            for answer, function, arguments in iter(self._requests.get, None):
                answer.set_result(function(*arguments))
        except BaseException as failure:
            self._failure = failure
            raise
        finally:
            if thread.ident is not None:
                thread.join()
        return outcome.result()
