"""The top level of `langgraph.json`."""

import functools
import json
import os
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidationError

from holdover.config.files import reading
from holdover.config.langgraph.http import Auth, Http, Webhooks
from holdover.config.langgraph.sections import Section, rebased
from holdover.config.langgraph.storage import Checkpointer, Store
from holdover.config.langgraph.variables import Env, read_variables
from holdover.config.tables import Text, as_invalid, refusal
from holdover.input_checks import check_name

LANGGRAPH_FILE = "langgraph.json"


def _with_colon(reference: str) -> str:
    """A reference with no name after its colon stands for the only graph of its module."""
    return reference if ":" in reference else f"{reference}:"


def _usable_name(name: str) -> str:
    with as_invalid():
        check_name("graph's name", name)
    return name


class Graph(Section):
    path: Annotated[Text, AfterValidator(rebased), AfterValidator(_with_colon)]
    description: str | None = None


def _as_object(given: Any) -> Any:
    return {"path": given} if isinstance(given, str) else given


_GraphName = Annotated[str, AfterValidator(_usable_name)]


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

    graphs: dict[_GraphName, Annotated[Graph, BeforeValidator(_as_object)]] = Field(min_length=1)
    dependencies: list[Text] = []
    env: Env = Field({}, repr=False)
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

    @property
    def server_references(self) -> list[str]:
        """The code that only `holdover serve` runs."""
        return list(filter(None, [self.auth.path if self.auth else None, self.http.app]))

    @property
    def references(self) -> list[str]:
        """All the code that the file names, as `import_named` takes it."""
        embed = [self.store.index.embed] if self.store.index else []
        return [*(graph.path for graph in self.graphs.values()), *self.server_references, *embed]

    @property
    def env_file(self) -> Path | None:
        return Path(os.path.normpath(self.folder / self.env)) if isinstance(self.env, str) else None

    @functools.cached_property
    def variables(self) -> dict[str, str]:
        """The variables of `env`. They are read late, as a client may have no right to the file."""
        return read_variables(self.folder / self.env) if isinstance(self.env, str) else self.env


def read_project(file: Path, config_folder: Path) -> LanggraphProject:
    with reading(file):
        document = json.loads(file.read_bytes())
    context = {"from_config": os.path.relpath(file.parent, config_folder)}
    try:
        project = LanggraphProject.model_validate(document, context=context)
    except ValidationError as error:
        raise refusal(file, error) from None
    project._path = file
    return project
