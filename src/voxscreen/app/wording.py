"""The words of the pages, in each language. A message with a cause is worded from its values."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from fastapi import Request

Words = dict[str, Any]


def _read(code: str) -> Words:
    folder = files(__package__) / "pages" / "locales"
    pages, messages = (
        tomllib.loads((folder / name).read_text("utf-8")) for name in (f"{code}.toml", f"{code}-messages.toml")
    )
    return pages | messages


LANGUAGES = {code: _read(code) for code in ("en", "it")}


def language_of(request: Request) -> str:
    accepted = (item.strip()[:2].lower() for item in request.headers.get("Accept-Language", "").split(","))
    return next(code for code in (request.cookies.get("language"), *accepted, "en") if code in LANGUAGES)


def say(words: Words, section: str, key: str | None, values: Mapping[str, str | float]) -> str | None:
    """None if there are no words for it, or it lacks their values, as a result of an earlier release does."""
    shown = {
        name: value if isinstance(value, str) else f"{value:.10g}".replace(".", words["decimal_mark"])
        for name, value in values.items()
    }
    try:
        return words[section][key].format_map(shown)
    except KeyError:
        return None
