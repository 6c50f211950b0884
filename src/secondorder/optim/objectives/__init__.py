"""The functions that are minimised, and the checks of a user's model and data."""
