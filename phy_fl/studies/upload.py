"""What one upload costs, pilots included, and how well the mean arrives."""


import tensorflow as tf

from phy_fl.core import streams
from phy_fl.core.air import Air
from phy_fl.phy.links import LINKS
from phy_fl.settings.study import StudySettings


def trial(settings: StudySettings, key: streams.Key, values: tf.Tensor) -> dict[str, tf.Tensor]:
    agents = settings.task.agents
    air = Air(LINKS[settings.link](settings), agents, key, tf.constant(0))
    # With offsets the target is the link's own weighted mean, as in ADMM.
    air.upload(values, tf.zeros_like(values))
    return {
        "time_slots": air.cost.time_slots,
        "energy_j": air.cost.energy_j,
        "outage": air.cost.outages / agents,
        "nmse": tf.where(tf.reduce_any(values != 0), air.nmse, 0.0),
    }


def closed_form(settings: StudySettings) -> dict[str, float]:
    return {}
