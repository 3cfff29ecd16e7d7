"""Where a run's `webhook` may point."""

from holdover.config import Config
from holdover.errors import InvalidInput


def check_address(config: Config, url: str) -> None:
    """Raises InvalidInput unless `run_webhooks` allows the address."""
    if url not in config.run_webhooks:
        raise InvalidInput(
            "This webhook is not allowed. Add its address to run_webhooks in holdover.toml.",
            {"webhook": "is not allowed by run_webhooks"},
        )
