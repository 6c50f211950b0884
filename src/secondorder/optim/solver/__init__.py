"""The loop, its stopping tests and callbacks, and the choice of how it is computed."""
