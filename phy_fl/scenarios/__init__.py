"""The configs that come with the package: a task, a radio, a target and each scheme's settings."""

import tomllib
from pathlib import Path

from phy_fl.errors import unknown

_FOLDER = Path(__file__).parent


def scenario_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def scenario_path(name: str) -> Path:
    tidy = str(name).strip().lower().replace("_", "-")
    if tidy not in scenario_names():
        raise unknown("scenario", name, scenario_names())
    return _FOLDER / f"{tidy}.toml"


def scenario_text(name: str) -> str:
    """The scenario as a config. Its first line is a comment that says what it is.

    A config may hold no setting without effect, so one that every scheme replaces is commented out.
    """
    text, section, lines = scenario_path(name).read_text(encoding="utf-8"), "", []
    schemes = tomllib.loads(text).get("scheme", {}).values()
    for line in text.splitlines():
        if line.startswith("["):
            section = line[1:].partition("]")[0]
        key = line.partition(" = ")[0]
        replaced = schemes and all(key in scheme.get(section, {}) for scheme in schemes)
        lines.append(f"# {line}  # for a scheme that you add" if replaced else line)
    return "\n".join(lines) + "\n"
