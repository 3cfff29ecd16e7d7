"""What a graph is told besides its input."""

import dataclasses
from typing import Any

from pydantic import BaseModel

from holdover.tasks.attempt.attempt import Attempt


def context_of(attempt: Attempt) -> dict[str, Any]:
    """Merges the job's context over the agent's. Neither can set the user."""
    claim = attempt.claim
    who = {} if claim.user is None else {"user": claim.user, "user_id": claim.user}
    given = {"user": None} | attempt.settings.context | claim.context
    return given | who | {"operation_id": claim.lease.operation_id}


def for_schema(schema: Any, context: dict[str, Any]) -> dict[str, Any]:
    """The part that a graph's `context_schema` takes. `configurable` has the whole."""
    if dataclasses.is_dataclass(schema):
        names = {field.name for field in dataclasses.fields(schema) if field.init}
    elif isinstance(schema, type) and issubclass(schema, BaseModel):
        if schema.model_config.get("extra") == "allow":
            return context
        names = {
            *schema.model_fields,
            *(str(field.alias) for field in schema.model_fields.values()),
        }
    else:
        return context
    # With no user, a schema's own default holds.
    return {k: v for k, v in context.items() if k in names and (k, v) != ("user", None)}
