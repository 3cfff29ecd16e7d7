"""The addresses of one `[notifications]` table."""

from typing import Any

from holdover.config import Config
from holdover.config.imports import import_named
from holdover.config.notifications import Audience
from holdover.errors import ConfigError
from holdover.workers.notifications import services

_SAMPLE_NAMES = ("ann@example.com", "ann", "15555550100")


class AddressBook:
    def __init__(self, config: Config, name: str) -> None:
        """Raises ConfigError unless Apprise can use every URL that the table holds."""
        config.environment.require("notifications", name)
        services.require_apprise()
        self._settings = settings = config.notifications[name]
        self._find = (
            import_named(config, settings.find_user_url) if settings.find_user_url else None
        )
        if settings.find_user_url and not callable(self._find):
            raise ConfigError(f"The config's notifications.{name}.find_user_url is not callable.")
        # A service may take only mail addresses, or only numbers, for its recipients.
        samples = [url for user in _SAMPLE_NAMES if (url := settings.filled_in(user))]
        urls = {
            "url": settings.url,
            "operators_url": settings.operators_url,
            "user_url": max(
                samples, key=lambda url: bool(services.service_name(url)), default=None
            ),
            **{f"user_urls.{user}": url for user, url in settings.user_urls.items()},
        }
        keys = {f"notifications.{name}.{key}": url for key, url in urls.items() if url}
        self.services = sorted({_checked_service(key, url) for key, url in keys.items()})

    def url_for(self, audience: Audience, user: str) -> Any:
        """A URL or None, or an awaitable of one. The config's function may block."""
        settings = self._settings
        if audience is not Audience.USERS:
            return settings.url if audience is Audience.TEAM else settings.operators_url
        if user in settings.user_urls:
            return settings.user_urls[user]
        return self._find(user) if self._find else settings.filled_in(user)


def _checked_service(key: str, url: str) -> str:
    if name := services.service_name(url):
        return name
    raise ConfigError(
        f"Apprise cannot use the config's {key}: its service is unknown or needs another package, "
        "or a part is missing or wrong. For the reason, run: apprise --dry-run -vv -b test URL"
    )
