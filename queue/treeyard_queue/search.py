"""What to search for, in the form that `lua/list.lua` takes. Lua knows the letter case of ASCII alone."""

import unicodedata
from typing import Any

from treeyard_queue.errors import InvalidInput

MAX_SEARCH_CHARS = 1000


def search_terms(text: str) -> dict[str, Any]:
    """`spellings` are in lower case. `lower` gives that case for each other letter that could match."""
    if len(text) > MAX_SEARCH_CHARS:
        message = f"search: is longer than {MAX_SEARCH_CHARS:,} characters"
        raise InvalidInput("invalid_request", message, field="search")
    # An accent may be part of its letter or follow it, and the two look the same.
    spellings = {"".join(map(_lower, unicodedata.normalize(form, text))) for form in ("NFC", "NFD")}
    letters = {letter for spelling in spellings for letter in spelling if not letter.isascii()}
    cases = {case for letter in letters for case in (letter.upper(), letter.title(), "ς") if len(case) == 1}
    return {
        "spellings": sorted(spellings),
        "lower": {case: _lower(case) for case in cases if _lower(case) in letters - {case}},
    }


def _lower(letter: str) -> str:
    """By way of the capital, since Greek's has two small forms."""
    small = letter.upper().lower()
    return small if len(small) == 1 else letter
