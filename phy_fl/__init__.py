"""A link-level simulator for federated (reinforcement) learning over a wireless uplink."""
