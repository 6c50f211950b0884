"""Kronecker-factored preconditioners, with exact or with estimated factors."""
