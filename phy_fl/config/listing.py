"""Each setting in words, for ``phy-fl settings`` and for the manual."""

import json
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from phy_fl.config.effects import needs
from phy_fl.config.keys import allowed, fields, unit_of
from phy_fl.errors import unknown
from phy_fl.settings.run import Settings
from phy_fl.settings.study import StudySettings

OTHER_WORDS = {
    "quantis": ("quantization", "quantize", "QSGD"),
    "frequency offset": ("CFO",),
    "optimis": ("optimizer",),
    "step size": ("learning rate",),
    "normalis": ("normalized",),
    "neighbour": ("neighbors",),
    "agents": ("devices", "clients"),
}
"""What else a reader may call a thing that the descriptions mention, by its stem."""


class Described(NamedTuple):
    key: str
    default: str
    """As a config would have it; empty if there is none."""
    unit: str
    description: str
    allowed: str
    needs: str
    """What else must be set for it to have an effect; empty if it has one by default."""

    @property
    def other_words(self) -> list[str]:
        text = f"{self.key.replace('_', ' ')} {self.description}".lower()
        return [word for term, words in OTHER_WORDS.items() if term in text for word in words]


def described() -> Iterator[Described]:
    """Every setting of a run or a study, section by section."""
    every = fields(StudySettings) | fields(Settings)
    for key in sorted(every, key=lambda key: key.rpartition(".")[0]):
        field = every[key]
        has_default = not (field.is_required() or field.default in (None, {}))
        default = json.dumps(field.default) if has_default else ""
        conditions = needs(Settings(), key) if key in fields(Settings) else ""
        about = unit_of(field), str(field.description), allowed(field), conditions
        yield Described(key, default, *about)


def settings_text(word: str | None = None) -> str:
    """The settings whose name or description holds the `word`; by default all."""
    wanted = (word or "").strip().lower()
    found = [
        one for one in described() if wanted in " ".join([*one[:-1], *one.other_words]).lower()
    ]
    if not found:
        raise unknown("setting", wanted, [one.key for one in described()])
    return "\n".join(map(_entry, found))


def _entry(one: Described) -> str:
    title = f"{one.key} = {one.default} {one.unit}".rstrip() if one.default else one.key
    text = one.description + (f" Allowed: {one.allowed}." if one.allowed else "")
    text += f" Needs: {one.needs}." if one.needs else ""
    return f"{title}\n{textwrap.fill(text, 88, initial_indent='    ', subsequent_indent='    ')}"
