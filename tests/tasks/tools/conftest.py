import pytest
from langchain_core.tools import tool


@pytest.fixture
def sent():
    return []


@pytest.fixture
def mail(sent):
    @tool
    def mail(to: str) -> str:
        """Send a mail."""
        sent.append(to)
        return f"mailed {to}"

    return mail
