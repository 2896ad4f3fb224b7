"""Federated algorithms. They know nothing of radio, or of what the task is."""
