"""`holdover up --reload`: the supervisor that restarts its processes after a save."""

import contextlib
import glob
import os
import re
import time
from collections.abc import Collection
from importlib.util import cache_from_source
from pathlib import Path

from holdover.child_process import Child
from holdover.cli.up import file_audit
from holdover.cli.up.supervisor import Supervisor, show_line
from holdover.cli.up.watcher import Watcher
from holdover.config import Config, load_config
from holdover.errors import HoldoverError
from holdover.ledger.limits.lines import Lines
from holdover.producers.terminal.output import Styled, say, say_lines
from holdover.supervision import PAUSE_SECONDS

# A worker logs this, as text or as JSON, once it claims no more jobs.
_CLAIMS_NO_MORE = re.compile(r'(info +|"event": ")worker stopping')
_ERROR_FIELD = re.compile(r"""\berror(=['"]|": ").*""")
_MOST_FILES_NAMED = 3


class Reloader(Supervisor):
    def _supervise(self) -> None:
        self._errors_shown: set[str] = set()
        self._is_broken = self._is_config_broken = False
        self._watcher = Watcher(self._config)
        with contextlib.closing(self._watcher):
            self._start_missing()
            while not self._signals:
                saved = self._watcher.wait()
                try:
                    if saved:
                        self._restart(saved)
                    elif self._starting and not self._is_broken:
                        self._look_at_start()
                    self._relay()
                except HoldoverError as error:
                    self._wait_for_a_fix(error)

    def _program(self, name: str) -> tuple[list[str], list[int]]:
        descriptor = self._watcher.reports.fileno()
        references = (agent.factory for agent in self._config.agents.values() if agent.factory)
        factories = ",".join(re.split("[:.]", reference)[-1] for reference in references)
        return [file_audit.__name__, str(descriptor), name, factories], [descriptor]

    def _restart(self, saved: set[Path]) -> None:
        self._is_broken = False
        self._errors_shown.clear()
        stale, config, fault = set(self._worker_names), self._config, None
        if self._is_config_broken or saved & self._watcher.config_files:
            try:
                config = load_config(config.path)
                stale.add("inbox")
            except HoldoverError as error:
                fault = error
            # The config counts as broken until its ledger has opened.
            self._is_config_broken = True
        # The inbox imports some user code, such as the `authorize` hook.
        if saved & self._watcher.loaded_by["inbox"]:
            stale.add("inbox")
        if _what_flower_uses(config) != _what_flower_uses(self._config):
            stale.add("flower")
        self._watcher.follow(config)
        # Flower or the inbox may have failed to start along with the workers, unnoticed so far.
        stale |= {child.name for child in self._starting if child.ending()}
        self._retire(stale, f"{self._listed(saved)} changed. Restarting...")
        _remove_bytecode(saved)
        if self._signals:
            return
        if fault:
            raise fault
        if self._is_config_broken:
            self._use(config)
            self._is_config_broken = False
        self._start_missing()

    def _retire(self, names: Collection[str], announcement: str = "") -> None:
        """Stops the named children.

        The announcement is printed once no old worker claims jobs, so a job that is submitted after
        it runs the new code.
        """
        leaving = [child for child in self._children if child.name in names]
        claiming = {child for child in leaving if child.name in self._worker_names}
        deadline = self._ask_to_stop(leaving)
        while not self._signals:
            for child in list(leaving):
                is_shown = child not in self._starting
                if child.ending() or time.monotonic() > deadline:
                    self._remove(child)
                    leaving.remove(child)
                    claiming.discard(child)
                for line in child.take():
                    if _CLAIMS_NO_MORE.search(line):
                        claiming.discard(child)
                    if is_shown:
                        show_line(child, line)
            if announcement and not claiming:
                say(Styled(announcement, "cyan", bold=True))
                announcement = ""
            if not leaving:
                return
            time.sleep(PAUSE_SECONDS)

    def _wait_for_a_fix(self, error: HoldoverError) -> None:
        self._is_broken = True
        self._retire(self._worker_names)
        say_lines(str(error))
        say(Styled("Jobs wait until a save fixes this.", "yellow"))

    def _show_log(self, child: Child) -> None:
        """Shows a child's log. Each worker logs a broken agent's error, but it is shown once."""
        for line in child.take():
            if child in self._starting and (error := _ERROR_FIELD.search(line)):
                if error[0] in self._errors_shown:
                    continue
                self._errors_shown.add(error[0])
            show_line(child, line)

    def _announce(self) -> None:
        if self._was_up:
            pids = ", ".join(f"{child.name} (pid {child.pid})" for child in self._starting)
            say(Styled("Reloaded: ", "green", bold=True), pids)
        else:
            super()._announce()

    def _listed(self, files: set[Path]) -> str:
        names = sorted(os.path.relpath(file, self._config.folder) for file in files)
        others = len(names) - _MOST_FILES_NAMED
        return ", ".join(names[:_MOST_FILES_NAMED]) + (f" and {others} more" if others > 0 else "")


def _what_flower_uses(config: Config) -> tuple[object, ...]:
    """The settings that need a restart of Flower, which loses its list of tasks."""
    broker = config.broker, config.namespace, config.celery
    # Cancelling from Flower notifies webhooks, and admits the next job that a limit holds.
    return config.database, config.public_url, config.webhooks, Lines.of(config), *broker


def _remove_bytecode(files: set[Path]) -> None:
    """Deletes the files' cached bytecode.

    Python would trust it if a save kept the file's size and came within the same second.
    """
    for file in files:
        if file.suffix == ".py":
            # A server may run on another version of Python.
            folder = Path(cache_from_source(str(file))).parent
            with contextlib.suppress(OSError):
                for cached in folder.glob(f"{glob.escape(file.stem)}.*.pyc"):
                    cached.unlink(missing_ok=True)
