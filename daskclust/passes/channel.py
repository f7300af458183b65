"""The line between the client and the tasks of one pass: events come up it, and a stop goes down."""

import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from daskclust.passes.events import BlockDone, Improved, Sink

_RECEIVERS: dict[str, "Receiver"] = {}
_SUBSCRIBED: WeakSet[Any] = WeakSet()
_RUNNING: Counter[str] = Counter()
_STOPPED: set[str] = set()
_LOCK = threading.Lock()


class Stopped(Exception):
    """Ends a task whose pass has failed or been interrupted."""


@dataclass
class Receiver:
    """Hands each event to the sink once, though a task may run twice and its message may come late."""

    phase: str
    sink: Sink
    seen: dict[str, set[int]] = field(default_factory=lambda: {"block": set(), "value": set()})
    lock: Any = field(default_factory=threading.Lock)

    def receive(self, kind: str, number: int, figure: float) -> None:
        with self.lock:
            if number in self.seen[kind]:
                return
            self.seen[kind].add(number)
            if kind == "block":
                self.sink(BlockDone(self.phase, number, int(figure)))
            else:
                self.sink(Improved(self.phase, figure))


@dataclass(frozen=True)
class Channel:
    """The tasks' end, which travels with them."""

    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    topic: str | None = None
    """The topic of the scheduler's event log that the client listens to."""

    def send(self, kind: str, number: int, figure: float) -> None:
        self._check()
        if receiver := _RECEIVERS.get(self.token):
            receiver.receive(kind, number, figure)
        elif self.topic:
            from distributed import get_worker

            get_worker().log_event(self.topic, [self.token, kind, int(number), float(figure)])

    @contextmanager
    def admit(self) -> Iterator[None]:
        """Count a task as running, unless the pass has been stopped."""
        with _LOCK:
            self._check()
            _RUNNING[self.token] += 1
        try:
            yield
        finally:
            with _LOCK:
                _RUNNING[self.token] -= 1
                if not _RUNNING[self.token]:
                    del _RUNNING[self.token]

    def _check(self) -> None:
        if self.token in _STOPPED:
            raise Stopped


def stop(token: str) -> int:
    """Admit no more tasks of a pass in this process, and return the number that still run."""
    with _LOCK:
        _STOPPED.add(token)
        return _RUNNING[token]


@contextmanager
def open_channel(phase: str, sink: Sink | None, client: Any) -> Iterator[tuple[Channel, Receiver | None]]:
    """Both ends. Nobody receives, and workers send nothing, when there is no sink."""
    if sink is None:
        yield Channel(), None
        return
    channel = Channel(topic=None if client is None else f"daskclust-{client.id}")
    if client is not None and client not in _SUBSCRIBED:
        client.subscribe_topic(channel.topic, _deliver)
        _SUBSCRIBED.add(client)
    receiver = _RECEIVERS[channel.token] = Receiver(phase, sink)
    try:
        yield channel, receiver
    finally:
        del _RECEIVERS[channel.token]


def _deliver(event: tuple[float, list[Any]]) -> None:
    _, (token, *message) = event
    if receiver := _RECEIVERS.get(token):
        receiver.receive(*message)
