"""What the objects of `langgraph.json` have in common."""

import os
import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator

from holdover.config.tables import Text, invalid
from holdover.errors import suggest

_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?(:|$)")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    # Keys that change nothing here, such as those for LangSmith or for building an image.
    ignored: ClassVar[tuple[str, ...]] = ()
    # The Agent Server's keys that Holdover does not honour, each with what to do about it.
    refused: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _keep_known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            if isinstance(given, cls):
                return given
            raise invalid("write an object, in { }")
        kept = {k: v for k, v in given.items() if v is not None and k not in cls.ignored}
        for key, value in kept.items():
            if key in cls.refused:
                if value:
                    raise invalid(f"Holdover does not support {key!r}. {cls.refused[key]}")
            elif key not in cls.model_fields:
                raise invalid(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return kept


def rebased(reference: str, info: ValidationInfo) -> str:
    """Makes a path in langgraph.json relative to the config's folder, as `import_named` wants."""
    if _JAVASCRIPT.search(reference):
        raise invalid(
            f"{reference!r} is JavaScript, and Holdover runs only Python. "
            "Give Holdover a copy of this file without it, and name that as langgraph_file"
        )
    file, colon, name = reference.replace("\\", "/").partition(":")
    if not file.endswith(".py") or os.path.isabs(file):
        return reference
    path = os.path.normpath(os.path.join((info.context or {}).get("from_config", "."), file))
    return f"{'' if path.startswith('../') else './'}{path}{colon}{name}"


def _named(reference: str) -> str:
    if not reference.partition(":")[2]:
        raise invalid(f'write {reference!r} as "./file.py:name" or "module:name"')
    return reference


Reference = Annotated[Text, AfterValidator(rebased), AfterValidator(_named)]
