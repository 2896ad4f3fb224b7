"""Commands and configs that pages show but do not run must at least be accepted."""

import tomllib
from pathlib import Path

import pytest
import typer

from phy_fl.cli import app
from phy_fl.config.plan import make_plan
from phy_fl.config.text import parse_sets, parse_sweeps
from phy_fl.studies.plan import plan_study
from tests.docs.snippets import blocks, commands

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("docs/[!_]*/*.md")])
BLOCKS = [(page.name, *block) for page in PAGES for block in blocks(page)]
COMMANDS = [pytest.param(words, id=page) for page, *block in BLOCKS for words in commands(*block)]
# The one that names data.npz needs files that only its reader has.
CONFIGS = [
    pytest.param(text, id=page)
    for page, language, text in BLOCKS
    if language == "toml" and "data.npz" not in text
]


@pytest.fixture(autouse=True)
def beside_the_examples(monkeypatch):
    monkeypatch.chdir(ROOT / "docs" / "examples")


def test_commands_are_found_with_their_prompts_comments_and_continuations():
    text = "$ phy-fl run \\\n  --seeds 3  # one\nmake run\n.venv/bin/phy-fl plot 'a b'\n"
    assert commands("console", text) == [
        ["phy-fl", "run", "--seeds", "3"],
        ["phy-fl", "plot", "a b"],
    ]
    assert commands("text", text) == []


@pytest.mark.parametrize("words", COMMANDS)
def test_a_command_is_accepted(words):
    _, name, *arguments = words
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    sets, sweeps = parse_sets(given.get("sets") or []), parse_sweeps(given.get("sweeps") or [])
    if name == "run" and given["file"] is None:
        assert make_plan(None, given["scheme"] or None, given["seeds"], sets, sweeps).variants
    if name == "study":
        assert plan_study(given["name"], None, sets, sweeps, None).points


@pytest.mark.parametrize("text", CONFIGS)
def test_a_config_is_accepted(text):
    assert make_plan(tomllib.loads(text)).variants
