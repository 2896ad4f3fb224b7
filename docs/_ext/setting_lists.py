"""The directives ``settings`` and ``presets``, which list what the code declares."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from phy_fl.config.listing import described
from phy_fl.settings import base
from phy_fl.settings.presets import PRESETS
from phy_fl.settings.study import StudySettings


def settings_page() -> Iterator[str]:
    """Markdown for every setting of a run or a study, under a heading for each section."""
    heading = None
    for one in described():
        section, _, name = one.key.rpartition(".")
        if section != heading:
            heading = section
            yield f"## {section or 'Algorithm and link'}"
            if section and name != "NAME":
                yield str(StudySettings.model_fields[section].description)
        notes = [one.description]
        if one.default:
            notes.append(f"*Default:* `{one.default}` {one.unit}".rstrip() + ".")
        if one.allowed:
            notes.append(f"*Allowed:* {one.allowed}.")
        if one.needs:
            notes.append(f"*Needs:* {one.needs}.")
        if one.other_words:
            notes.append(f"*Other terms:* {', '.join(one.other_words)}.")
            yield "```{index} " + ", ".join(one.other_words) + "\n```"
        yield "```{confval} " + one.key + "\n" + "\\\n".join(notes) + "\n```"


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
