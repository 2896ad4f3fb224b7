"""The named schemes: each is an algorithm, a link and the settings that differ from the default."""

from typing import Any

_ANALOG_ADMM = {"algorithm": "admm", "link": "analog", "radio.downlink": "analog"}
_LOCAL_ADAM = {"learning.optimizer": "adam", "learning.advantage": "standardized"}
_AVERAGING = _LOCAL_ADAM | {"algorithm": "delta", "learning.adam_beta1": 0.0}
_OVER_THE_AIR = _AVERAGING | {"link": "analog", "analog.reals_per_symbol": 2}
_INVERTING = _OVER_THE_AIR | {"analog.precoding": "inversion", "analog.threshold": 0.1}


def _steps(rate: float, server_rate: float, server_momentum: float) -> dict[str, Any]:
    return {
        "learning.rate": rate,
        "delta.server_rate": server_rate,
        "delta.server_momentum": server_momentum,
    }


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
    # The numbers from here on are the winners of experiments/tune.py.
    "AirDelta": _OVER_THE_AIR
    | {"analog.precoding": "phase", "delta.coordinates": 540}
    | _steps(0.02, 1.8, 0.25),
    "A-RLADMM-tuned": _ANALOG_ADMM
    | _LOCAL_ADAM
    | {"learning.rate": 0.015, "learning.adam_beta1": 0.5, "admm.rho": 0.41},
    "FedAvg": _AVERAGING | {"link": "digital"} | _steps(0.018, 2.5, 0.0),
    "FedAvg-Q": _AVERAGING | {"link": "digital", "digital.bits": 4} | _steps(0.01, 1.8, 0.5),
    "BAA": _INVERTING | {"delta.payload": "model"} | _steps(0.02, 1.8, 0.25),
    "COTAF": _INVERTING | _steps(0.02, 1.8, 0.25),
    "OBDA": _INVERTING | {"delta.payload": "sign"} | _steps(0.02, 0.097, 0.25),
    "FedAvg-PC": _OVER_THE_AIR | {"analog.precoding": "optimal"} | _steps(0.018, 2.5, 0.0),
}

PAPER_SCHEMES = tuple(PRESETS)[:7]
