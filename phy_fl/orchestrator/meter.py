"""Shows how far the runs have come: a bar on a terminal, a line now and then in a log."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

_LINE_EVERY_S = 10.0


@contextmanager
def meter(runs: int, done: float, shown: bool) -> Iterator[Callable[[float], None]]:
    """Gives the function to call with how many of the `runs` are done, parts of runs included."""
    console = Console(stderr=True, quiet=not shown)
    whole = "1 run" if runs == 1 else f"{runs:,} runs"
    if shown and (console.is_terminal or console.is_jupyter):
        columns = (
            bars.SpinnerColumn(),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TextColumn(f"of {whole}"),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
        )
        with bars.Progress(
            *columns, console=console, refresh_per_second=4, speed_estimate_period=3600
        ) as bar:
            task = bar.add_task("", total=runs, completed=math.floor(done))
            yield lambda now: bar.update(task, completed=now)
        return

    started_s, next_line_s = time.monotonic(), 0.0

    def line(now: float) -> None:
        nonlocal next_line_s
        elapsed_s = time.monotonic() - started_s
        if elapsed_s >= next_line_s:
            console.print(f"{now / runs:.0%} of {whole} after {elapsed_s:.0f} s", highlight=False)
            next_line_s = elapsed_s + (_LINE_EVERY_S if now > done else 0)

    line(done)
    yield line
