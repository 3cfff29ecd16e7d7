"""Shows a model's reply as it is written."""

from collections import defaultdict

from holdover.producers.terminal.output import Styled, say
from holdover.stream_parts import DropPart, OmittedPart, TokenPart

# Each line of a reply begins with this, so that no text can pose as Holdover's output.
_MARGIN = Styled("  | ", dim=True)


class ReplyPrinter:
    """Prints one reply at a time. Replies that stream in parallel are shown when its line ends."""

    def __init__(self) -> None:
        self._writing: str | None = None
        self._waiting = defaultdict[str, list[str]](list)
        self._shown: set[str] = set()

    def add(self, part: TokenPart | DropPart | OmittedPart) -> None:
        if isinstance(part, OmittedPart):
            self._remark(f"Part of the stream was left out ({part.reason.replace('_', ' ')}).")
        elif isinstance(part, DropPart):
            self._waiting.pop(part.reply_id, None)
            if part.reply_id in self._shown:
                self._remark("That reply was discarded, so ignore it.")
        elif part.is_from_ai and part.text:
            if self._writing in (None, part.reply_id):
                self._write(part.reply_id, part.text)
            else:
                self._waiting[part.reply_id].append(part.text)

    def end_line(self) -> None:
        """Ends the reply's line. Call this before printing anything else."""
        while self._writing:
            say(err=True)
            self._writing = None
            if reply_id := next(iter(self._waiting), None):
                self._write(reply_id, "".join(self._waiting.pop(reply_id)))

    def _remark(self, text: str) -> None:
        self.end_line()
        say(Styled(text, "yellow"), err=True)

    def _write(self, reply_id: str, text: str) -> None:
        first, *others = text.replace("\r\n", "\n").replace("\t", "    ").split("\n")
        say(*([] if self._writing else [_MARGIN]), first, err=True, end="")
        for line in others:
            say(err=True)
            say(_MARGIN, line, err=True, end="")
        self._writing = reply_id
        self._shown.add(reply_id)
