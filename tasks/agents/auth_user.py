"""The user whom a project's `Auth` has let in, as its handlers and its graphs see them."""

from collections.abc import Iterator
from typing import Any


class AuthUser:
    """LangGraph's `BaseUser`. Its fields are read by attribute or by key.

    A field may hold a credential. So this is no Mapping, dataclass or model, which the
    serializers of checkpoints, streams and traces would write out, and its repr is only a name.
    """

    __slots__ = ("__fields", "__original")

    def __init__(self, fields: dict[str, Any], original: object = None) -> None:
        """`original` is what the project's code returned. It may have methods."""
        self.__original = None if isinstance(original, str) else original
        known = {"display_name": fields["identity"], "is_authenticated": True, "permissions": []}
        self.__fields = known | fields

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in self.__fields:
                return self.__fields[name]
            if hasattr(self.__original, name):
                return getattr(self.__original, name)
        raise AttributeError(f"The user has no field {name!r}")

    # These are properties because `isinstance` with a protocol does not ask `__getattr__`.

    @property
    def identity(self) -> Any:
        return self["identity"]

    @property
    def display_name(self) -> Any:
        return self["display_name"]

    @property
    def is_authenticated(self) -> Any:
        return self["is_authenticated"]

    @property
    def permissions(self) -> Any:
        return self["permissions"]

    def __getitem__(self, name: str) -> Any:
        return self.__fields[name]

    def __contains__(self, name: object) -> bool:
        return name in self.__fields

    def __iter__(self) -> Iterator[str]:
        return iter(self.__fields)

    def __len__(self) -> int:
        return len(self.__fields)

    def get(self, name: str, default: Any = None) -> Any:
        return self.__fields.get(name, default)

    def keys(self) -> list[str]:
        return list(self.__fields)

    def values(self) -> list[Any]:
        return list(self.__fields.values())

    def items(self) -> list[tuple[str, Any]]:
        return list(self.__fields.items())

    def __repr__(self) -> str:
        return f"AuthUser({self.identity!r})"


def configurable_for(auth_user: dict[str, Any] | None, user: str | None) -> dict[str, Any]:
    """The keys of `configurable` that say who the user is. They must override a caller's own.

    A user who came with a key has only an identity. For the operator the user is None.
    """
    fields = auth_user or (None if user is None else {"identity": user})
    known = AuthUser(fields) if fields else None
    return {
        "langgraph_auth_user": known,
        "langgraph_auth_user_id": known.identity if known else None,
        "langgraph_auth_permissions": list(known.permissions) if known else [],
    }
