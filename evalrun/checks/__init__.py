"""Grading an answer: what each check means, and how their results make a case's status."""

from evalrun.checks.extraction import answer_key, extract, validate_extract
from evalrun.checks.grading import grade
from evalrun.checks.records import Grade, Subject
from evalrun.checks.registry import (
    KINDS,
    are_instant,
    check_for,
    needs,
    render,
    renderer,
    stated,
    templates,
    validate,
    votes_on,
)
from evalrun.checks.status import combine

__all__ = [
    "KINDS",
    "Grade",
    "Subject",
    "answer_key",
    "are_instant",
    "check_for",
    "combine",
    "extract",
    "grade",
    "needs",
    "render",
    "renderer",
    "stated",
    "templates",
    "validate",
    "validate_extract",
    "votes_on",
]
