"""Which of a request's headers `http.configurable_headers` passes to a run."""

from fnmatch import fnmatchcase

from starlette.datastructures import Headers

from holdover.config.langgraph.http import HeaderPatterns
from holdover.ledger.auth.identities import KEY_PREFIX

# What is passed is stored with the run, so no wildcard takes these.
_CREDENTIALS = ("authorization", "proxy-authorization", "cookie", "x-api-key")


def chosen(patterns: HeaderPatterns | None, headers: Headers) -> dict[str, str]:
    if patterns is None:
        return {}
    includes = [pattern.lower() for pattern in patterns.includes]
    excludes = [pattern.lower() for pattern in patterns.excludes]

    def is_chosen(name: str, value: str) -> bool:
        if any(fnmatchcase(name, pattern) for pattern in excludes):
            return False
        if name in _CREDENTIALS:
            return name in includes and not value.rpartition(" ")[2].startswith(KEY_PREFIX)
        # The keys that steer a run, such as `thread_id` and `user`, are not the caller's to set.
        if "_" in name or name == "user":
            return name in includes
        return any(fnmatchcase(name, pattern) for pattern in includes)

    return {name: value for name, value in headers.items() if is_chosen(name, value)}
