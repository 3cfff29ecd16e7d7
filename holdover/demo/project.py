"""The demo's `holdover.toml`."""

import json
from pathlib import Path

from holdover.config import FILE_NAME

AGENT = "analyst"
PUBLISH_TOOL = "research__publish_report"

_SYSTEM_PROMPT = (
    "You are a market analyst, and your sources are sample data. List the sources, read each, "
    "then publish one short report in Markdown. Do not ask for permission: publishing asks a "
    "person by itself. If they decline, stop."
)

_CONFIG = """\
retry_for_seconds = 20

[servers.research]
url = "{url}"

[servers.research.tools.publish_report]
approval = true

[agents.{agent}]
{source}
servers = ["research"]
max_model_calls = 20
model_timeout_seconds = 120
"""


def write_config(folder: Path, url: str, model: str | None) -> Path:
    if model is None:
        source = 'factory = "holdover.demo.analyst:build"'
    else:
        source = f"model = {_quoted(model)}\nsystem_prompt = {_quoted(_SYSTEM_PROMPT)}"
    file = folder / FILE_NAME
    text = _CONFIG.format(url=url, agent=AGENT, source=source)
    file.write_text(text, encoding="utf-8", errors="replace")
    return file


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
