"""What PACE's languages share: comments, words, and expressions that end at punctuation."""

import re
from bisect import bisect_right

from wattline.core.errors import WattlineError
from wattline.predictors.c.syntax import Place
from wattline.predictors.expression import ExpressionError, Formula, parsed

_COMMENT_OR_TEXT = re.compile(r'"[^"\n]*"|\(\*.*?(?:\*\)|\Z)|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*', re.S)
_WORD = re.compile(r"[A-Za-z_]\w*")
_SPACE = re.compile(r"\s*")
_PUNCTUATION = re.compile(r"[(){}<>,;:]")


def _blanked(match: re.Match[str]) -> str:
    """Keeps every place as it was. Of a quoted text only the quotes stay."""
    blank = re.sub(r"[^\n]", " ", match[0])
    return f'"{blank[2:]}"' if match[0].startswith('"') else blank


class Scanner:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self._text = _COMMENT_OR_TEXT.sub(_blanked, re.sub("\r\n?", "\n", text))
        self._breaks = [match.start() for match in re.finditer("\n", self._text)]
        self._at = 0
        self._advance(0)

    @property
    def place(self) -> Place:
        return Place(self.file, bisect_right(self._breaks, min(self._at, len(self._text) - 2)) + 1)

    @property
    def ended(self) -> bool:
        return self._at >= len(self._text)

    def fault(self, wanted: str) -> WattlineError:
        rest = self._text[self._at : self._at + 30].partition("\n")[0].strip()
        found = "the file ends" if self.ended else f"found {rest!r}"
        return WattlineError(f"{self.place}: expected {wanted}, but {found}")

    def peek(self) -> str:
        """The next word in lower case, or else the next character."""
        word = _WORD.match(self._text, self._at)
        return word[0].lower() if word else self._text[self._at : self._at + 1]

    def take(self, token: str) -> bool:
        if found := self.peek() == token:
            self._advance(self._at + len(token))
        return found

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.take(token):
                raise self.fault(repr(token))

    def name(self) -> str:
        word = _WORD.match(self._text, self._at)
        if not word:
            raise self.fault("a name")
        self._advance(word.end())
        return word[0]

    def until(self, ends: str) -> str:
        """The text before the next of `ends` outside brackets, which is left to be taken."""
        depth = 0
        for match in _PUNCTUATION.finditer(self._text, self._at):
            if not depth and match[0] in ends:
                text = self._text[self._at : match.start()]
                self._advance(match.start())
                return text.strip()
            depth += (match[0] == "(") - (match[0] == ")")
            if depth < 0 or match[0] in "{};":
                self._advance(match.start())
                break
        else:
            self._advance(len(self._text))
        raise self.fault(" or ".join(map(repr, ")" if depth > 0 else ends)))

    def formula(self, text: str, place: Place) -> Formula:
        try:
            return parsed(text)
        except ExpressionError as error:
            raise WattlineError(f"{place}: {error}") from None

    def skip_statement(self) -> str:
        """Up to a `;`, or to the end of a block. Returns what was skipped."""
        start, depth = self._at, 0
        for match in _PUNCTUATION.finditer(self._text, start):
            depth += (match[0] == "{") - (match[0] == "}")
            if depth <= 0 and match[0] in ";}":
                self._advance(match.end() if depth == 0 else match.start())
                if self._at == start:
                    raise self.fault("a statement")
                return self._text[start : match.end()]
        self._advance(len(self._text))
        raise self.fault("'}'" if depth else "';'")

    def _advance(self, to: int) -> None:
        self._at = _SPACE.match(self._text, to).end()  # type: ignore[union-attr]
