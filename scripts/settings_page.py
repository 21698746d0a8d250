"""Writes docs/settings.md from the descriptions in `Settings`."""

from pathlib import Path

from voxscreen.settings import Settings

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
HEAD = """# Settings

Each setting is an environment variable, and an empty one counts as unset. Names that end in `_S` are in seconds. Give
the api and every worker the same values, apart from folders and the device.

<!-- Written by scripts/settings_page.py. -->

| Variable | Default | Meaning |
|---|---|---|
"""


def page() -> str:
    rows = []
    for name, field in Settings.model_fields.items():
        default = "" if field.default_factory or field.default is None else f"`{field.default}`"
        rows.append(f"| `VOXSCREEN_{name.upper()}` | {default} | {field.description} |\n")
    return HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
