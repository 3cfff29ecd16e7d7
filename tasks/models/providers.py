"""Which provider a model belongs to, and what that provider takes in one request."""

import functools
from dataclasses import dataclass, replace

# From LangChain's `ls_provider` to OpenTelemetry's name, where the two differ.
_SPAN_NAMES = {
    "amazon_bedrock": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_MIB = 2**20


@dataclass(frozen=True)
class Limits:
    """The defaults are Anthropic's, as any client may reach its models through a gateway."""

    image_types: frozenset[str] = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
    most_images: int = 100
    all_images_base64: int = 28 * _MIB
    most_tools: int | None = None
    has_plain_argument_names: bool = False


_GEMINI = Limits(
    frozenset({"image/png", "image/jpeg", "image/webp"}),
    all_images_base64=18 * _MIB,
    most_tools=512,
)
_BEDROCK = Limits(most_images=20, all_images_base64=18 * _MIB)
BY_PACKAGE = {
    "langchain_anthropic": Limits(has_plain_argument_names=True),
    "langchain_aws": replace(_BEDROCK, has_plain_argument_names=True),
    "langchain_google_genai": _GEMINI,
    "langchain_google_vertexai": _GEMINI,
    "langchain_ollama": Limits(frozenset({"image/png", "image/jpeg"})),
    "langchain_openai": Limits(most_tools=128),
}


@functools.lru_cache(256)
def limits_of(client: type) -> Limits:
    packages = (kind.__module__.partition(".")[0] for kind in client.__mro__)
    return next((BY_PACKAGE[each] for each in packages if each in BY_PACKAGE), Limits())


def span_name(ls_provider: str) -> str:
    return _SPAN_NAMES.get(ls_provider, ls_provider)
