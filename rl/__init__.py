"""Environments, policies and gradient estimators. Knows nothing of radio or federation."""
