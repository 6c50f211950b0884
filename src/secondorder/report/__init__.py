"""Printed-versus-reproduced tables, verdicts and plot style."""
