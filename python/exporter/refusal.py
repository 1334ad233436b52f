"""Failures that are worded for the user. This file imports nothing, since PyTorch may be what is missing."""


class Refusal(Exception):
    """Says what cannot be done, and what to do instead."""


def first_line(error: BaseException) -> str:
    """PyTorch's messages run to pages. The first line has the cause."""
    lines = str(error).strip().splitlines()
    line = lines[0][:300].rstrip(" .:") if lines else ""
    return f"{type(error).__name__}: {line}." if line else f"{type(error).__name__}."
