"""What a stored config says of each scheme: its target, its cost, and its slot format."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from phy_fl.catalogue import ROLES
from phy_fl.results.columns import COSTS, DEFAULT_TARGET, UNIT_SCALE
from phy_fl.results.table import MAX_ROWS

_SLOT_FORMAT = {
    "analog.repetitions": "Symbols a value",
    "analog.reals_per_symbol": "Reals a symbol",
    "digital.bits": "Bits a value",
    "radio.subcarriers": "Subcarriers",
}


def setting_of(config: Mapping[str, Any], label: Mapping[str, Any], key: str) -> Any:
    """A setting of the scheme and point of the sweep in `label`; None if the config lacks it."""
    section, _, name = key.rpartition(".")
    for table in (label, config.get("scheme", {}).get(label["scheme"], {}), config):
        for found in (table.get(key), table.get(section, {}).get(name) if section else None):
            if found is not None:
                return found
    return None


def target_of(config: Mapping[str, Any], label: Mapping[str, Any], score: str) -> float:
    """The config's target, or else the usual one; NaN if the `score` has none."""
    stored = setting_of(config, label, "evaluation.target")
    usual = DEFAULT_TARGET if score in UNIT_SCALE else math.nan
    return usual if stored is None else stored


def main_cost(config: Mapping[str, Any]) -> str:
    """The cost to show: that of the budget, or with pilots the one that holds all overhead."""
    schemes = [{"scheme": label} for label in config.get("scheme") or [""]]

    def of_all(key: str) -> list[Any]:
        return [setting_of(config, label, key) for label in schemes]

    given = [cost for cost in (*COSTS[1:-1], COSTS[0]) if any(of_all(f"budget.{cost}"))]
    pays_for_csi = "pilots" in of_all("csi.kind")
    return next(iter(given), "total_resource_elements" if pays_for_csi else COSTS[0])


def differences(config: Mapping[str, Any], summary: pd.DataFrame) -> pd.DataFrame:
    """A row for each scheme, and a column for each way in which they are not treated alike."""
    rows: list[Any] = summary.drop_duplicates("scheme").head(MAX_ROWS).to_dict("records")
    table = pd.DataFrame([_treatment(config, row) for row in rows]).fillna("")
    unlike = [name for name in table if name == "Scheme" or table[name].nunique() > 1]
    return table[unlike]


def _treatment(config: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, str]:
    found = {"Scheme": row["scheme"]}
    if row.get("final_samples", 0) > 0:
        found["Samples a round"] = f"{row['final_samples'] / row['final_round']:,.0f}"
    link = ROLES["link"].parts.get(str(setting_of(config, row, "link")))
    if link is None or "fades" not in link.traits:
        return found
    for key, title in _SLOT_FORMAT.items():
        value = setting_of(config, row, key)
        if value is not None and key.partition(".")[0] in ("radio", *link.sections):
            wide = key == "radio.subcarriers" and setting_of(config, row, "x10")
            found[title] = "a whole slot" if value == "slot" else f"{value * (10 if wide else 1)}"
    return found
