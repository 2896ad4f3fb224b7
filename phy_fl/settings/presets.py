"""The named schemes: each is an algorithm, a link and the settings that differ from the default."""

from typing import Any

_ANALOG_ADMM = {"algorithm": "admm", "link": "analog", "radio.downlink": "analog"}
_LOCAL_ADAM = {"learning.optimizer": "adam", "learning.advantage": "standardized"}
_AVERAGING = _LOCAL_ADAM | {"algorithm": "delta"}
_OVER_THE_AIR = _AVERAGING | {"link": "analog", "analog.reals_per_symbol": 2}
_INVERTING = _OVER_THE_AIR | {"analog.precoding": "inversion"}

PRESETS: dict[str, dict[str, Any]] = {
    "A-RLADMM": _ANALOG_ADMM,
    "A-RLADMM-2phase": _ANALOG_ADMM | {"admm.new_channel": "two_phase"},
    "D-RLADMM": {"algorithm": "admm", "link": "digital"},
    "A-FRL": {"algorithm": "gradient", "link": "analog", "analog.precoding": "inversion"},
    "D-FRL": {"algorithm": "gradient", "link": "digital"},
    "RL-LAPG": {"algorithm": "lazy", "link": "digital"},
    "eps-greedy": {"algorithm": "gradient", "link": "digital", "learning.estimator": "q_learning"},
    "local-only": {"algorithm": "local", "link": "ideal", "budget.rounds": 100},
    "ideal": {"algorithm": "admm", "link": "ideal", "budget.rounds": 100},
    "D-RLADMM-nr": {"algorithm": "admm", "link": "digital", "digital.coding": "nr"},
    "A-RLADMM-tuned": _ANALOG_ADMM | _LOCAL_ADAM,
    "FedAvg": _AVERAGING | {"link": "digital"},
    "FedAvg-Q": _AVERAGING | {"link": "digital"},
    "BAA": _INVERTING | {"delta.payload": "model"},
    "COTAF": _INVERTING,
    "OBDA": _INVERTING | {"delta.payload": "sign"},
    "FedAvg-PC": _OVER_THE_AIR | {"analog.precoding": "optimal"},
    "AirDelta": _OVER_THE_AIR | {"analog.precoding": "phase", "delta.coordinates": 540},
}

PAPER_SCHEMES = tuple(PRESETS)[:7]
