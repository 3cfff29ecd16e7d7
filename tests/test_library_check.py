from importlib.metadata import version

import pytest

from holdover import ConfigError
from holdover.library_check import private_names_of, require_attributes


class Loop:
    declared: int

    def __init__(self):
        self._assigned = 1

    def _method(self): ...


def test_a_missing_name_is_refused_with_the_versions_to_install():
    with pytest.raises(ConfigError) as refusal, private_names_of("celery"):
        from celery import _no_such_name  # noqa: F401
    message, installed = str(refusal.value), version("celery")
    assert f"celery {installed}" in message
    assert "_no_such_name" in message
    assert message.endswith(f"pip install 'celery<6,>=5.7,!={installed}'")


def test_an_attribute_may_be_the_classs_or_its_instances():
    class Derived(Loop): ...

    require_attributes(Derived, "declared", "_assigned", "_method")
    with pytest.raises(AttributeError, match="has no _renamed"):
        require_attributes(Derived, "_method", "_renamed")
