"""Rows of case files, read as people save them. A module for each format, imported on use."""

from evalrun.datasets.files import SUFFIXES, expand, read_rows
from evalrun.datasets.source import number_doubt

__all__ = ["SUFFIXES", "expand", "number_doubt", "read_rows"]
