"""Running an iterator in a thread, ahead of its consumer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from threading import Condition, Thread

POLL_SECONDS = 0.1  # `stop` cannot notify a condition from a signal handler


class ReadAheadQueue[T]:
    """Queues `items` until the sum of their `get_size` reaches `capacity`.

    While the queue is full, `get_timeout(item)` says how many more seconds a new item may wait.
    After that, the oldest item is dropped. An error in `items` is raised after the queued ones.
    """

    def __init__(
        self,
        items: Iterable[T],
        capacity: int,
        get_timeout: Callable[[T], float],
        get_size: Callable[[T], int] = lambda item: 1,
    ) -> None:
        self.is_stopped, self.dropped_count = False, 0
        self._items, self._capacity = items, capacity
        self._get_timeout, self._get_size = get_timeout, get_size
        self._queue: deque[T] = deque()
        self._queued_size, self._changed = 0, Condition()
        self._error: Exception | None = None

    def stop(self) -> None:
        """End the iteration after the queued items. Safe in a signal handler."""
        self.is_stopped = True

    def __iter__(self) -> Iterator[T]:
        Thread(target=self._produce, daemon=True).start()
        try:
            while not self.is_stopped or self._queue:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue or self.is_stopped, POLL_SECONDS)
                    if not self._queue:
                        continue
                    item = self._pop_oldest()
                yield item
        finally:
            self.stop()
        if self._error:
            raise self._error

    def _produce(self) -> None:
        try:
            for item in self._items:
                if not self._append(item):
                    break
        except Exception as error:
            self._error = error
        finally:
            with self._changed:
                self.stop()
                self._changed.notify()

    def _append(self, item: T) -> bool:
        with self._changed:
            while self._queued_size >= self._capacity and not self.is_stopped:
                if (timeout := self._get_timeout(item)) > 0:
                    self._changed.wait(min(timeout, POLL_SECONDS))
                else:
                    self._pop_oldest()
                    self.dropped_count += 1
            if self.is_stopped:
                return False
            self._queue.append(item)
            self._queued_size += self._get_size(item)
            self._changed.notify()
            return True

    def _pop_oldest(self) -> T:
        item = self._queue.popleft()
        self._queued_size -= self._get_size(item)
        self._changed.notify()
        return item
