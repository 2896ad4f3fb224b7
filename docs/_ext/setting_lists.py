"""The directives ``settings`` and ``presets``, which list what the code declares."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from phy_fl.config.keys import allowed, fields, unit_of, why_no_effect
from phy_fl.settings import base
from phy_fl.settings.presets import PRESETS
from phy_fl.settings.run import Settings
from phy_fl.settings.study import StudySettings


def settings_page() -> Iterator[str]:
    """Markdown for every setting of a run or a study, under a heading for each section."""
    heading = None
    for key, field in (fields(StudySettings) | fields(Settings)).items():
        section, _, name = key.rpartition(".")
        if section != heading:
            heading = section
            yield f"## {section or 'Algorithm and link'}"
            if section and name != "NAME":
                yield str(StudySettings.model_fields[section].description)
        term, notes = f"`{key}`", [str(field.description)]
        if name != "NAME":  # an open table's keys are the user's
            if field.default not in (None, {}):
                term += f" = `{_typed(field.default)}` {unit_of(field)}"
            if choices := allowed(field):
                notes.append(f"*Allowed:* {choices}.")
            if section != "study" and (cause := why_no_effect(Settings(), key)):
                notes.append(f"*No effect* while {cause}.")
        yield f"{term}\n: " + "\\\n  ".join(notes)


def presets_table() -> Iterator[str]:
    """Markdown for each named scheme's algorithm, link and settings."""
    rows = ["| Scheme | Algorithm | Link | Other settings |", "| --- | --- | --- | --- |"]
    for name, preset in PRESETS.items():
        rest = dict(preset)
        algorithm, link = rest.pop("algorithm"), rest.pop("link")
        others = ", ".join(f"`{key}={_typed(value)}`" for key, value in rest.items())
        rows.append(f"| `{name}` | {algorithm} | {link} | {others} |")
    yield "\n".join(rows)


def _typed(value: Any) -> str:
    """A value as a config file would have it."""
    return json.dumps(value)


def _directive(blocks: Callable[[], Iterator[str]]) -> type[SphinxDirective]:
    class Generated(SphinxDirective):
        def run(self) -> list[nodes.Node]:
            for source in Path(base.__file__).parent.glob("*.py"):
                self.env.note_dependency(source)
            return self.parse_text_to_nodes("\n\n".join(blocks()), allow_section_headings=True)

    return Generated


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("settings", _directive(settings_page))
    app.add_directive("presets", _directive(presets_table))
    return {"parallel_read_safe": True}
