"""Turning a plan into rows."""
