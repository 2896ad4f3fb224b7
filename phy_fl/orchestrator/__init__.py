"""Runs task x algorithm x link round by round, and spreads the runs over workers."""
