"""From a TOML file, command-line text or Python dicts to validated settings, and back."""
