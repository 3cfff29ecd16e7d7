"""A command on a real pseudo-terminal, and a person who types at it."""

import contextlib
import os
import pty
import select
import subprocess

from tests.support.processes import PATIENCE_SECONDS, until


class PseudoTerminal:
    def __init__(self, command):
        self._keyboard, device = pty.openpty()
        self.popen = subprocess.Popen(
            command,
            preexec_fn=lambda: os.login_tty(device),
            env=os.environ | {"NO_COLOR": "1"},
        )
        os.close(device)
        self._shown, self._matched = b"", 0

    @property
    def screen(self):
        with contextlib.suppress(OSError):  # On Linux, the end of the output is an error.
            while select.select([self._keyboard], [], [], 0)[0] and (
                more := os.read(self._keyboard, 65536)
            ):
                self._shown += more
        return self._shown.decode(errors="replace").replace("\r\n", "\n")

    def expect(self, text):
        """Wait for `text` to show, after whatever was expected last."""

        def shows():
            ended = self.popen.poll() is not None
            found = text in self.screen[self._matched :]
            assert found or not ended, f"It ended without {text!r}:\n{self.screen}"
            return found

        try:
            until(shows, repr(text))
        except AssertionError as error:
            error.add_note(self.screen)
            raise
        self._matched = self.screen.index(text, self._matched) + len(text)

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def reply(self, prompt, line):
        self.expect(prompt)
        self.press(f"{line}\n")

    def wait(self):
        until(lambda: self.screen is not None and self.popen.poll() is not None, "it to end")
        assert "Traceback" not in self.screen, self.screen
        return self.popen.returncode

    def hang_up(self):
        if self._keyboard is not None:
            os.close(self._keyboard)
            self._keyboard = None

    def close(self):
        self.hang_up()
        try:
            self.popen.wait(PATIENCE_SECONDS)
        finally:
            self.popen.kill()
