"""Every setting, with its unit, default and limits. Never imports TensorFlow."""
