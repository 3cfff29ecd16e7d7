"""What all the tables of `holdover.toml` have in common."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

from holdover.config.environment import dotted
from holdover.errors import ConfigError, InvalidInput, suggest


def invalid(message: str) -> PydanticCustomError:
    return PydanticCustomError("config", "{message}", {"message": message})


@contextlib.contextmanager
def as_invalid() -> Iterator[None]:
    """Lets a validator use the checks of a job's input, which raise InvalidInput."""
    try:
        yield
    except InvalidInput as error:
        raise invalid(str(error)) from None


def refusal(file: Path, error: ValidationError) -> ConfigError:
    first = error.errors()[0]
    where = f", {dotted(first['loc'])}" if first["loc"] else ""
    return ConfigError(f"{file}{where}: {first['msg']}")


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise invalid("write a number, not true or false")
    return value


Seconds = Annotated[float, Field(gt=0, le=10 * 365 * 86400), BeforeValidator(_not_a_switch)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_not_a_switch)]
Text = Annotated[str, Field(min_length=1)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise invalid(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return given
