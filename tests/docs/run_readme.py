"""Runs the README's Python blocks and ``phy-fl`` commands, in order, in the current folder."""

import re
import subprocess
import sys
from pathlib import Path

from snippets import blocks, commands

README = Path(__file__).parents[2] / "README.md"


def main():
    ran = 0
    for language, text in blocks(README):
        calls = [[sys.executable, "-c", text]] if language == "python" else commands(language, text)
        for call in calls:
            print("$", re.sub(r"\s+", " ", " ".join(call))[:200], flush=True)
            subprocess.run(call, check=True)
            ran += 1
    if not ran:
        sys.exit(f"{README} has no snippet that could be run.")


if __name__ == "__main__":
    main()
