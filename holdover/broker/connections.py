"""kombu's connection, with fixes for lost connections, shown passwords and TLS host names."""

from typing import Any

from celery.app.utils import filter_hidden_settings
from kombu.utils.url import maybe_sanitize_url

from holdover.broker.kombu_private import HookedConnection, never_restore


class Connection(HookedConnection):
    def channel(self) -> Any:
        channel = super().channel()
        # On losing Redis, kombu would report running attempts' messages as lost, and dump them.
        never_restore(channel)
        return channel

    def info(self) -> dict[str, Any]:
        """Hides all secrets, as Flower shows this and Celery hides only the main password."""
        info: dict[str, Any] = super().info()
        return info | {
            "hostname": maybe_sanitize_url(info["hostname"]),
            "transport_options": filter_hidden_settings(info["transport_options"]),
        }


class NamedConnection(Connection):
    """Expects the name of each of RabbitMQ's addresses in that node's certificate.

    kombu would expect the first name of every node, and 127.0.0.1 in place of localhost.
    """

    def on_address_chosen(self, params: dict[str, Any]) -> None:
        self.ssl: dict[str, Any] = params["ssl"] | {"server_hostname": self.hostname}

    def clone(self, **changes: Any) -> Any:
        return super().clone(**{"hostname": self.ssl["server_hostname"]} | changes)
