"""Rows of case files, read as people save them. A module for each format, imported on use."""

from evalrun.datasets.files import HUB, OPTIONS, SUFFIXES, YAML, expand, offline, read_rows
from evalrun.datasets.source import data_url, format_of, number_doubt, unpacked

__all__ = [
    "HUB",
    "OPTIONS",
    "SUFFIXES",
    "YAML",
    "data_url",
    "expand",
    "format_of",
    "number_doubt",
    "offline",
    "read_rows",
    "unpacked",
]
