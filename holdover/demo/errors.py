from holdover.errors import HoldoverError


class DemoFailed(HoldoverError):
    """The demo could not show what it set out to show."""
