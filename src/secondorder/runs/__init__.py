"""Specs, records, the store and sweeps."""
