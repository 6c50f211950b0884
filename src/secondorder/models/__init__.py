"""The networks that the chapters train."""
