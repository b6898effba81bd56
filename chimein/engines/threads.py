"""Using torch beside the embedded engine, or beside other programs, without slowing either."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread

_setting_threads = Lock()


def in_throwaway_thread[*Arguments, T](function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call `function` on a thread that then ends. This blocks.

    A thread that has computed keeps its OpenMP workers for life. With more workers than cores, they all sleep
    between operations, which slows the model by about a sixth.
    """
    outcome: Future[T] = Future()
    # An executor would hold up Ctrl-C until a download had ended.
    Thread(target=_settle, args=(outcome, partial(function, *arguments)), daemon=True).start()
    return outcome.result()


def set_own_threads(count: int) -> None:
    """Set how many threads torch gives the calling thread, and no other."""
    import torch

    with _setting_threads:
        usual = in_throwaway_thread(torch.get_num_threads)
        torch.get_num_threads()  # A thread's first call takes the usual number, whatever was set before it.
        torch.set_num_threads(count)
        in_throwaway_thread(torch.set_num_threads, usual)  # The line above also set it for later threads.


class OneCore:
    """A thread for a small model, on which torch uses a single core. Calls run one at a time.

    torch's threads spin while they wait for each other, so on a busy machine two are far slower than one.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._started = Lock()

    def run[*Arguments, T](self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """This blocks."""
        if self._started.acquire(blocking=False):
            Thread(target=self._serve, daemon=True).start()
        outcome: Future[T] = Future()
        self._calls.put(partial(_settle, outcome, partial(function, *arguments)))
        return outcome.result()

    def _serve(self) -> None:
        set_own_threads(1)
        while True:
            self._calls.get()()


def _settle[T](outcome: Future[T], call: Callable[[], T]) -> None:
    try:
        outcome.set_result(call())
    except BaseException as error:
        outcome.set_exception(error)
