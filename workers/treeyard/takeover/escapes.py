"""What a sandbox may write to a person's terminal.

A terminal answers some escape sequences by typing, and the answer would reach the person's own shell. Others
set the clipboard or the title. So only those that draw are let through.
"""

import codecs
import re

_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])?"
    r"|[\x00-\x06\x10-\x1f\x7f-\x9f]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]P^_X][^\x07\x1b]*\x1b?|[ -/]*)\Z")
_DRAWS = re.compile(r"\x1b(?:\[(?:[0-9;:]*[@A-MPSTXZ`abdefgmrsu]|4[hl]|[0-6]? q|!p)|[78=>DEHMc]|[()][0AB])")
_SETS_MODES = re.compile(r"\x1b\[\?([0-9;]+)([hl])")
# Cursor keys, wrapping, the cursor, the second screen, the mouse and pasting, each with its usual setting.
_MODES = dict.fromkeys(["1", "12", "47", "1000", "1002", "1006", "1047", "1049", "2004"], "l") | {
    "7": "h",
    "25": "h",
}
_PLAIN_TEXT = "\x1b[m\x1b[4l\x1b(B\x0f\x1b>"
_LONGEST_SEQUENCE = 4096


class EscapeFilter:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""
        self._modes: dict[str, str] = {}
        self._drew = False

    def __call__(self, data: bytes) -> bytes:
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        if found := _UNFINISHED.search(text, max(0, len(text) - _LONGEST_SEQUENCE)):
            text, self._unfinished = text[: found.start()], found[0]
        self._drew |= "\x0e" in text
        return _SEQUENCE.sub(self._allowed, text).encode()

    def undoing(self) -> bytes:
        """What puts the terminal back, after a program that was ended before it could do so."""
        modes = (f"\x1b[?{mode}{_MODES[mode]}" for mode, now in self._modes.items() if now != _MODES[mode])
        return ("".join(modes) + _PLAIN_TEXT * self._drew).encode()

    def _allowed(self, sequence: re.Match[str]) -> str:
        if _DRAWS.fullmatch(sequence[0]):
            self._drew = True
            return sequence[0]
        if not (asked := _SETS_MODES.fullmatch(sequence[0])):
            return ""
        modes = [mode for mode in asked[1].split(";") if mode in _MODES]
        self._modes |= dict.fromkeys(modes, asked[2])
        return "".join(f"\x1b[?{mode}{asked[2]}" for mode in modes)
