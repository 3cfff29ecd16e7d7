"""The top level of `langgraph.json`."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidationError

from holdover.config.environment import dotted
from holdover.config.langgraph.http import Auth, Http, Webhooks
from holdover.config.langgraph.sections import Section, rebased
from holdover.config.langgraph.storage import Checkpointer, Store
from holdover.config.tables import Text
from holdover.errors import ConfigError

LANGGRAPH_FILE = "langgraph.json"


class Graph(Section):
    path: Annotated[Text, AfterValidator(rebased)]
    description: str | None = None


def _as_object(given: Any) -> Any:
    return {"path": given} if isinstance(given, str) else given


class LanggraphProject(Section):
    ignored = (
        "$schema",
        "_INTERNAL_docker_tag",
        "api_version",
        "base_image",
        "dockerfile_lines",
        "image_distro",
        "keep_pkg_tools",
        "node_version",
        "pip_config_file",
        "pip_installer",
        "python_version",
        "source",
    )
    refused: ClassVar = {
        "encryption": "Encrypt the database's disk instead, and remove the key",
        "priority": "Use max_running or max_running_per_user in holdover.toml, and remove the key",
        "ui": "Bundle the components with your front end, and remove the key",
        "ui_config": "Bundle the components with your front end, and remove the key",
    }

    graphs: Annotated[
        dict[Text, Annotated[Graph, BeforeValidator(_as_object)]], Field(min_length=1)
    ]
    dependencies: list[Text] = []
    env: Any = Field(None, repr=False)
    store: Store = Store()
    checkpointer: Checkpointer = Checkpointer()
    auth: Auth | None = None
    http: Http = Http()
    webhooks: Webhooks = Webhooks()

    _path: Path = PrivateAttr()

    @property
    def path(self) -> Path:
        return self._path

    @property
    def folder(self) -> Path:
        return self._path.parent


def read_project(file: Path, config_folder: Path) -> LanggraphProject:
    try:
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ConfigError(f"{file} is not valid JSON: {error}. Mend that line.") from None
    context = {"from_config": os.path.relpath(file.parent, config_folder)}
    try:
        project = LanggraphProject.model_validate(document, context=context)
    except ValidationError as error:
        first = error.errors()[0]
        where = f", {dotted(first['loc'])}" if first["loc"] else ""
        raise ConfigError(f"{file}{where}: {first['msg']}") from None
    project._path = file
    return project
