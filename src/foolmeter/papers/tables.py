"""Tables as results.json holds them: numbers, which the report turns into text."""

from collections.abc import Sequence

from foolmeter.core.records import Record


def table(name: str, title: str, caption: str, head: Sequence[str], rows: list[Record]) -> Record:
    return {"name": name, "title": title, "caption": caption, "head": list(head), "rows": rows}


def row(group: str, label: str, cells: list[Record], ours: bool = False) -> Record:
    """A row with one cell holds for every column."""
    return {"group": group, "label": label, "cells": cells, "ours": ours}


def cell(
    values: Sequence[float | None] | None,
    form: str = "percent",
    published: Sequence[float] | None = None,
    failed: int = 0,
) -> Record:
    """``form`` is percent, count, levels or index. ``failed`` counts the runs that it lacks."""
    return {"values": values, "form": form, "published": published, "failed": failed}


def timed(seconds: float | None, published: Sequence[float] | None = None) -> Record:
    """Times differ from run to run, so they are only ever kept under the key ``seconds``."""
    return cell(None, "seconds", published, int(seconds is None)) | {"seconds": seconds}
