"""Build tables as ``results.json`` holds them. The report turns their numbers into text."""

from collections.abc import Sequence

from foolmeter.core.records import Record


def table(name: str, title: str, caption: str, head: Sequence[str], rows: list[Record]) -> Record:
    return {"name": name, "title": title, "caption": caption, "head": list(head), "rows": rows}


def row(group: str, label: str, cells: list[Record], ours: bool = False) -> Record:
    """Return a row under the heading ``group``. If it has one cell, that spans every column."""
    return {"group": group, "label": label, "cells": cells, "ours": ours}


def cell(
    values: Sequence[float | None] | None,
    form: str = "percent",
    published: Sequence[float] | None = None,
    failed: int = 0,
) -> Record:
    """Return our values beside the ``published`` ones. ``failed`` counts the runs that it lacks.

    ``form`` is "percent", "count", "levels" (of 255) or "index".
    """
    return {"values": values, "form": form, "published": published, "failed": failed}


def timed(seconds: float | None, published: Sequence[float] | None = None) -> Record:
    """Return a cell with a time, under the key ``seconds`` like all that differs between runs."""
    return cell(None, "seconds", published, int(seconds is None)) | {"seconds": seconds}
