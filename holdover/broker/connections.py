"""kombu's connection, mended."""

from typing import Any

import kombu
from celery.app.utils import filter_hidden_settings
from kombu.utils.url import maybe_sanitize_url


class Connection(kombu.Connection):  # type: ignore[misc]
    def channel(self) -> Any:
        channel = super().channel()
        # On losing Redis, kombu would report running attempts' messages as lost, and dump them.
        channel.do_restore = False
        return channel

    def info(self) -> dict[str, Any]:
        """Flower shows this, and Celery takes out only the main password."""
        info: dict[str, Any] = super().info()
        return info | {
            "hostname": maybe_sanitize_url(info["hostname"]),
            "transport_options": filter_hidden_settings(info["transport_options"]),
        }


class NamedConnection(Connection):
    """Expects the name of each of RabbitMQ's addresses in that node's certificate.

    kombu would expect the first name of every node, and 127.0.0.1 in place of localhost.
    """

    def _init_params(self, **params: Any) -> None:
        super()._init_params(**params)
        self.ssl: dict[str, Any] = params["ssl"] | {"server_hostname": self.hostname}

    def clone(self, **changes: Any) -> Any:
        return super().clone(**{"hostname": self.ssl["server_hostname"]} | changes)
