"""The code that a Markdown page shows."""

import re
import shlex

_FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^(?:\$ )?(?:\.venv/bin/)?(phy-fl .*)", re.MULTILINE)


def blocks(page):
    """Each fenced block's language and text."""
    return _FENCE.findall(page.read_text(encoding="utf-8"))


def commands(language, text):
    """The words of each ``phy-fl`` command in a block, if it is a shell's."""
    if language not in ("sh", "bash", "shell", "console"):
        return []
    lines = _COMMAND.findall(text.replace("\\\n", " "))
    return [shlex.split(line, comments=True) for line in lines]
