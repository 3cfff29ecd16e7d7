"""The controls that work on Holdover's workers, and a plain refusal for all the others."""

import base64
from typing import Any

from flower.api import BaseApiHandler
from tornado import web

from holdover.cli.flower.ledger import Ledger
from holdover.cli.flower.options import HOW_TO_GET_A_LOGIN, Access
from holdover.cli.flower.tracker import operation_id_of
from holdover.errors import Conflict, HoldoverError, NotFound

_REPLY_SECONDS = 5
_NO_LIMITS = "Set limits and timeouts in holdover.toml."
_NO_TASKS = "Start a job with `holdover submit`."
# The paths of unsupported controls under /api/, each with what to do instead.
_UNSUPPORTED = {
    "worker/pool/restart": "Shut the worker down, and start another.",
    "worker/pool/autoscale": "Use Grow and Shrink.",
    "worker/queue/[^/]+": "Choose a worker's jobs with `holdover worker --agents`.",
    "task/timeout": _NO_LIMITS,
    "task/rate-limit": _NO_LIMITS,
    "task/apply": _NO_TASKS,
    "task/async-apply": _NO_TASKS,
    "task/send-task": _NO_TASKS,
    "task/abort": "Use Terminate, or `holdover cancel`.",
}


def own_controls(access: Access, ledger: Ledger) -> list[tuple[str, type, dict[str, Any]]]:
    return [
        ("/api/task/revoke/(.+)", _Cancel, {"ledger": ledger}),
        ("/api/worker/shutdown/(.+)", _ShutDown, {}),
        ("/api/worker/pool/(grow|shrink)/(.+)", _Resize, {}),
        *(
            (f"/api/{path}/.+", _Unsupported, {"advice": advice})
            for path, advice in _UNSUPPORTED.items()
        ),
        *([] if access.has_api else [("/api/.*", _ClosedApi, {})]),
    ]


def _refusal(status: int, message: object) -> web.HTTPError:
    return web.HTTPError(status, "%s", message)


class _Control(BaseApiHandler):  # type: ignore[misc]
    """With a login, Flower's `check_xsrf_cookie` has already refused other sites' requests."""

    def prepare(self) -> None:
        if why := self.settings["access"].why_no_controls:
            raise _refusal(403, why)
        if not self.current_user:
            raise _refusal(401, "Log in to Flower first.")

    def write_error(self, status_code: int, **details: Any) -> None:
        # Without this challenge, a browser sends its login only to paths below its first page.
        if status_code == 401 and self.application.options.basic_auth:
            self.set_header("WWW-Authenticate", 'Basic realm="flower"')
        super().write_error(status_code, **details)

    async def command(self, worker: str, name: str, **arguments: int) -> None:
        replies = await self.run_blocking(
            name,
            worker,
            self.capp.control.broadcast,
            name,
            arguments=arguments,
            destination=[worker],
            reply=True,
            timeout=_REPLY_SECONDS,
        )
        if not replies:
            raise _refusal(
                504, f"{worker} did not reply. Check its status with `holdover workers`."
            )
        reply = replies[0][worker]
        if "ok" not in reply:
            raise _refusal(409, reply["error"])
        self.write({"message": reply["ok"]})


class _ShutDown(_Control):
    async def post(self, worker: str) -> None:
        await self.command(worker, "shutdown")


class _Resize(_Control):
    async def post(self, direction: str, worker: str) -> None:
        slots = self.get_argument("n", default=1, type=int)
        if slots < 1:
            raise _refusal(400, "Give the number of slots to add or take away: 1 or more.")
        await self.command(worker, f"pool_{direction}", n=slots)


class _Cancel(_Control):
    def initialize(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def post(self, task_id: str) -> None:
        task = self.application.events.state.tasks.get(task_id)
        if not (operation_id := task and operation_id_of(task)):
            raise _refusal(404, "Flower knows no operation for this task. Use `holdover cancel`.")
        try:
            await self._ledger.cancel(operation_id, f"{self._login_name()} in Flower")
        except HoldoverError as error:
            raise _refusal({Conflict: 409, NotFound: 404}.get(type(error), 503), error) from None
        message = f"Operation {operation_id!r} is cancelled. A running tool call may still finish."
        self.write({"message": message})

    def _login_name(self) -> str:
        if isinstance(self.current_user, str):
            return self.current_user
        login = self.request.headers["Authorization"].split()[1]
        return base64.b64decode(login).decode().partition(":")[0]


class _Unsupported(_Control):
    def initialize(self, advice: str) -> None:
        self._advice = advice

    def post(self) -> None:
        raise _refusal(501, f"Holdover does not support this control. {self._advice}")


class _ClosedApi(BaseApiHandler):  # type: ignore[misc]
    """Replaces Flower's refusal, which advises a variable that opens the API to any website."""

    def prepare(self) -> None:
        raise _refusal(401, f"Flower's API needs a login. {HOW_TO_GET_A_LOGIN}")
