"""What the figure scripts share: the command line, the seeds, and where things are written."""

import argparse
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import phy_fl

HERE = Path(__file__).parent
SMALL_BUDGET, LARGE_BUDGET = 216_000, 2_160_000
"""The paper's CU_1 and CU_2, in channel uses."""


@dataclass(frozen=True)
class Job:
    """A full regeneration, or a quick one that only shows that the scripts work."""

    quick: bool
    runs: Path
    results: Path

    def run(
        self, name: str, seeds: int = 8, first_seed: int = 100, **arguments: Any
    ) -> phy_fl.Results:
        """`phy_fl.run` in a folder called `name`, so that nothing is computed twice."""
        if self.quick:
            arguments["set"] = {**arguments.get("set", {}), "budget.rounds": 4}
        unseen = range(first_seed, first_seed + (2 if self.quick else seeds))
        return phy_fl.run(seeds=unseen, out=self.runs / name, progress=True, **arguments)

    def defaults(self, *schemes: str) -> pd.DataFrame:
        """The rounds of the paper's schemes with every default and its larger budget."""
        rounds = self.run("defaults", set={"budget.channel_uses": LARGE_BUDGET}).rounds
        return rounds[rounds["scheme"].isin(schemes)] if schemes else rounds

    def save(self, name: str, figure: Figure | None, tables: Mapping[str, pd.DataFrame]) -> None:
        """Write ``NAME.png``, ``NAME.pdf`` and a ``NAME_KIND.csv`` for each table."""
        self.results.mkdir(parents=True, exist_ok=True)
        for kind, table in tables.items():
            table.to_csv(self.results / f"{name}_{kind}.csv", index=False, float_format="%.7g")
        if figure is not None:
            phy_fl.save_figure(figure, self.results / name)
        print(f"Wrote {self.results / name}*")


def main(*scripts: Callable[[Job], None]) -> None:
    parser = argparse.ArgumentParser(description="Runs are kept in experiments/runs and resumed.")
    parser.add_argument(
        "--quick", action="store_true", help="two seeds, a few rounds, into experiments/runs/quick"
    )
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(quick, HERE / "runs", HERE / "results")
        if quick:
            job = Job(quick, Path(scratch), HERE / "runs" / "quick")
        for script in scripts:
            script(job)
