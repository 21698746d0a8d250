"""Fills a template in the reader's language."""

from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markdown_it import MarkdownIt
from markupsafe import Markup

from voxscreen import choices
from voxscreen.app.wording import LANGUAGES, language_of, say
from voxscreen.store.audit import USER_PREFIX
from voxscreen.store.followup import MAX_NOTE
from voxscreen.store.users import MIN_PASSWORD
from voxscreen.visit import MAX_TEXT

_markdown = MarkdownIt("commonmark", {"html": False}).enable("table")


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Templates find their words in `t`."""
    language = language_of(request)
    page = _templates.get_template(f"{template}.html").render(values, language=language, t=LANGUAGES[language])
    return HTMLResponse(page, status)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


@pass_context
def _number(context: Context, value: float, style: str = "+z.1f") -> str:
    return format(value, style).replace(".", context["t"]["decimal_mark"]).replace("-", "\N{MINUS SIGN}")


def _card(text: str) -> Markup:
    """A model card without its title, and with its headings under the page's own. HTML in it stays text."""
    tokens = _markdown.parse(text.partition("\n")[2] if text.startswith("# ") else text)
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = "h3"
        elif token.type.startswith("th_"):  # a card's tables may have an empty header row
            token.tag = "td"
    return Markup(_markdown.renderer.render(tokens, _markdown.options, {}))


_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.filters.update(clock=_clock, number=_number, card=_card, person=lambda name: name.removeprefix(USER_PREFIX))
_templates.globals.update(
    say=say,
    languages=LANGUAGES,
    spoken_codes=choices.LANGUAGES,
    max_text=MAX_TEXT,
    max_note=MAX_NOTE,
    min_password=MIN_PASSWORD,
)
