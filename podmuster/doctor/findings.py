"""What a check reports."""

from enum import StrEnum

from msgspec import Struct


class Level(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    PROBLEM = "problem"


class Finding(Struct, frozen=True):
    level: Level
    message: str
    mend: str | None = None


def ok(message: str) -> Finding:
    return Finding(Level.OK, message)


def skipped(message: str) -> Finding:
    return Finding(Level.SKIPPED, message)


def warning(message: str, mend: str) -> Finding:
    return Finding(Level.WARNING, message, mend)


def problem(message: str, mend: str) -> Finding:
    return Finding(Level.PROBLEM, message, mend)
