"""What Holdover uses of kombu's internals, each with why there is no public hook.

The embedded broker also implements `_get`, `_put` and the like. Those are kombu's interface for
a transport, in spite of their underscores.
"""

from collections.abc import Iterable
from typing import Any

from holdover.library_check import private_names_of, require_attributes

with private_names_of("kombu"):
    import kombu
    from kombu.transport import virtual

    require_attributes(kombu.Connection, "_init_params")
    require_attributes(kombu.Consumer, "_receive_callback")
    require_attributes(virtual.Transport, "_deliver")
    require_attributes(virtual.Channel, "_active_queues", "do_restore")


class HookedConnection(kombu.Connection):  # type: ignore[misc]
    """kombu tells nobody when it fails over to another of its addresses."""

    def on_address_chosen(self, params: dict[str, Any]) -> None:
        """Called when the first address is chosen, and after each failover."""

    def _init_params(self, **params: Any) -> None:
        super()._init_params(**params)
        self.on_address_chosen(params)


class RawConsumer(kombu.Consumer):  # type: ignore[misc]
    """kombu hands each message to Celery as it arrives, with no way to hold one back."""

    def on_raw_message(self, message: Any) -> None:
        raise NotImplementedError

    def _receive_callback(self, message: Any) -> None:
        self.on_raw_message(message)


def deliver(transport: Any, message: Any, queue: str) -> None:
    """A transport that chooses among its queues itself has no other way to hand a message on."""
    transport._deliver(message, queue)


def consumed_queues(channel: Any) -> Iterable[str]:
    """Only kombu's own transports are meant to ask what a channel listens to."""
    queues: Iterable[str] = channel._active_queues
    return queues


def never_restore(channel: Any) -> None:
    """No setting keeps a closing channel from putting its unacknowledged messages back."""
    channel.do_restore = False
