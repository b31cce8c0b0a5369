"""Prints requests, replies and differences compactly."""

import inspect
from pathlib import Path
from uuid import UUID

from harness.records import Batch, Record

DIFFERENCES_PER_STEP = 12


def brief(value):
    """Like `repr`, without defaults, and with long strings and lists cut short."""
    if isinstance(value, Batch | Record):
        plain = vars(type(value)())
        return type(value).__name__ + brief({k: v for k, v in vars(value).items() if v != plain[k]})
    if isinstance(value, dict):
        return "{" + " ".join(f"{key}={brief(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        more = f" and {len(value) - 8} more" if len(value) > 8 else ""
        return "[" + ", ".join(brief(each) for each in value[:8]) + more + "]"
    if isinstance(value, str | bytes) and len(value) > 60:
        return f"{value[:45]!r}..({len(value)})"
    return value.hex[:8] if isinstance(value, UUID) else repr(value)


def scenario_line():
    """The file and line of the scenario that is sending a request."""
    frame = inspect.currentframe()
    while frame and not Path(frame.f_code.co_filename).name.startswith("test_"):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "?"


def describe_step(step):
    return f"{step.origin} {step.api} v{step.version} {brief(step.request)[:700]}"


def describe_failures(failures, subject):
    """`failures` pairs each step that differed with its differences."""
    lines = [f"{len(failures)} steps differ"]
    for step, differences in failures:
        lines.append(describe_step(step))
        lines += [
            f"    {path or 'reply'}: kafka {brief(expected)[:300]}, {subject} {brief(actual)[:300]}"
            for path, expected, actual, _ in differences[:DIFFERENCES_PER_STEP]
        ]
        if rest := differences[DIFFERENCES_PER_STEP:]:
            lines.append("    also: " + " ".join(each.path for each in rest))
    return "\n".join(lines)
