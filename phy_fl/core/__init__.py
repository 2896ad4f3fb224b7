"""What tasks, algorithms and links share: their protocols, the ledger and random streams."""
