"""The user's own code, models and data: read by value, stored, loaded and checked."""
