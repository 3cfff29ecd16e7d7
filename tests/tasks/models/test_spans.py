"""A model's span names its provider as OpenTelemetry does."""

import pytest

from holdover.telemetry import tracing
from tests.tasks.models.endpoints import Bedrock, Gemini, OpenAI


@pytest.mark.parametrize(
    ("provider", "name"), [(OpenAI, "openai"), (Bedrock, "aws.bedrock"), (Gemini, "gcp.gemini")]
)
def test_a_span_names_the_provider(project, api, monkeypatch, name):
    named = []

    class Noted(tracing.Span):
        def __init__(self, title, kind, about, *more, **options):
            named.append(about.get("gen_ai.provider.name"))
            super().__init__(title, kind, about, *more, **options)

    monkeypatch.setattr(tracing, "Span", Noted)
    project.submit()
    project.text()
    assert [*filter(None, named)] == [name]
