"""The manual's pages say what the service does."""

import re

from scripts import settings_page

DOCS = settings_page.PAGE.parent


def test_the_settings_page_is_up_to_date():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run scripts/settings_page.py"


def test_the_api_page_lists_every_call(api):
    page = re.sub(r"\{\w+\}", "{}", (DOCS / "api.md").read_text())
    for path, operations in api.app.openapi()["paths"].items():
        for method in operations if path.startswith("/v1/") else ():
            assert re.search(f"`{method.upper()} {re.escape(re.sub(r'{[a-z_]+}', '{}', path))}[`?]", page), (
                method,
                path,
            )
