"""Sionna, loaded when first needed: importing it takes seconds."""

import functools
import importlib
from types import ModuleType

import tensorflow as tf


@functools.cache
def sionna_phy() -> ModuleType:
    """The module ``sionna.phy``, of the line that is built on TensorFlow."""
    try:
        found = importlib.import_module("sionna").__version__
    except ModuleNotFoundError:
        found = "none"
    if not found.startswith("1."):
        raise ImportError(
            f"phy-fl needs Sionna 1.x, the line built on TensorFlow, and found {found}. Run: "
            "pip uninstall sionna sionna-no-rt, then pip install 'sionna-no-rt>=1.2.2,<2'"
        )
    with tf.init_scope():  # the first use may be inside a trace
        return importlib.import_module("sionna.phy")
