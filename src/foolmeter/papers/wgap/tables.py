"""The paper's Tables 1 and 2, its comparison of costs, and our comparison at equal distortion."""

import numpy as np

from foolmeter.core.records import Record, Rows
from foolmeter.papers.tables import cell, row, table, timed
from foolmeter.papers.wgap import published
from foolmeter.papers.wgap.grid import PRGF, ImageGrid, Outcome
from foolmeter.papers.wgap.protocol import EQUAL, EQUAL_L2, FIRST_MODEL

SIZE_HEADS = ("Relative L2", "RMS of 255", "L∞ of 255", "SSIM")
SPACES = {"gap": "Pixel space", "wgap": "Wavelet space", "noise": "Control"}
SIZE_FORMS = {"relative_l2": "percent", "rms": "levels", "linf": "levels", "ssim": "index"}


def _mean(values: np.ndarray | None, form: str = "percent", paper: float | None = None) -> Record:
    beside = None if paper is None else [paper]
    if values is None:
        return cell(None, form, beside, failed=1)
    return cell([float(values.mean()) if len(values) else None], form, beside)


def _rate(outcome: Outcome | None, paper: float | None = None) -> Record:
    return _mean(outcome.fooled if outcome else None, paper=paper)


def _sizes(*outcomes: Outcome | None) -> list[Record]:
    outcome = next(filter(None, outcomes), None)
    return [
        _mean(outcome.sizes[name] if outcome else None, form) for name, form in SIZE_FORMS.items()
    ]


def _label(grid: ImageGrid, name: str) -> str:
    return name + "\N{NO-BREAK SPACE}†" * (not grid.levelled(name))


def _is_ours(name: str) -> bool:
    return name.startswith("fast")


def table_1(grid: ImageGrid) -> Record:
    """Return each method's fooling ratio on each model and defence, with its distortion."""
    rows = []
    for name in grid.rows:
        outcomes = {column: grid.outcome(name, column) for column in grid.columns}
        paper = published.TABLE_1.get(name, {})
        rates = [_rate(one, paper.get(column)) for column, one in outcomes.items()]
        trained = grid.training(name)
        steps = cell([trained["steps"]] if trained else None, "count")
        cells = [*rates, *_sizes(*outcomes.values()), steps]
        rows.append(row("", _label(grid, name), cells, _is_ours(name)))
    caption = (
        f"Fooling ratios on {len(grid.study.tested)} images. The first model is the surrogate, and "
        "each defence stands in front of it. A row's images, and so their distortion, are the same "
        "in every column. With no perturbation, Randomization shows what it changes by itself."
    ) + " † Training had not levelled off." * (not all(map(grid.levelled, grid.rows)))
    head = ["Method", *map(grid.title, grid.columns), *SIZE_HEADS, "Steps"]
    return table("table-1", "Table 1: models and defences", caption, head, rows)


def table_2(grid: ImageGrid) -> Record:
    """Return the fooling ratios behind ComDefend."""
    rows = []
    for name in (*published.TABLE_2, "fast"):
        outcome, (rate, norm) = (
            grid.outcome(name, "comdefend"),
            published.TABLE_2.get(name, (None, None)),
        )
        sizes = _sizes(outcome)
        sizes[0]["published"] = norm and [norm]
        count = cell(None, failed=1) if outcome is None else cell([len(outcome.after)], "count")
        rows.append(
            row("", _label(grid, name), [count, _rate(outcome, rate), *sizes], _is_ours(name))
        )
    caption = (
        f"P-RGF's images are those that it made against {grid.title(FIRST_MODEL)}, replayed with "
        "no new queries. The paper does not define its L2 norm, and its two middle WGAP headings "
        "may have been swapped."
    )
    head = ["Method", "Images", "Fooling ratio", *SIZE_HEADS]
    return table("table-2", "Table 2: behind ComDefend", caption, head, rows)


def costs(grid: ImageGrid, truth: Rows | None, surrogate: str) -> Record:
    """Compare P-RGF with two generators. ``truth`` holds the true labels, if they are known."""
    rows, count = [], min(grid.study.settings.searched, len(grid.study.tested))
    for column in grid.searched_columns:
        for name in (PRGF, "WGAP-J1(ε1)", "fast"):
            one, paper = grid.outcome(name, column), name == PRGF
            fooled = right = queries = None
            if one is not None:
                fooled = one.fooled[:count]
                right = fooled if truth is None else fooled[one.before[:count] == truth[:count]]
                queries = one.queries[:count][fooled > 0] if paper else one.queries
            seconds = published.PRGF_SECONDS.get(column) if paper else None
            cells = [
                _mean(fooled),
                _mean(right, paper=published.PRGF_SUCCESS.get(column) if paper else None),
                _mean(queries, "count", published.PRGF_QUERIES.get(column) if paper else None),
                timed(
                    None if one is None else float(one.seconds.mean()),
                    [seconds] if seconds else None,
                ),
            ]
            rows.append(
                row(grid.title(column), _label(grid, name), cells + _sizes(one), _is_ours(name))
            )
    among = "the images that were classified rightly"
    if truth is None:
        among = "all images, because there are no labels that the model has too"
    caption = (
        f"On the same {count} images. P-RGF_D has at most {grid.study.settings.queries:,} queries "
        f"an image, and {surrogate} as its surrogate. Success is over {among}, and mean queries "
        "are over the successes. Seconds are processor time. The paper's were on a V100, and it "
        "also gives 209.21."
    )
    head = ["Method", "Fooling ratio", "Success", "Queries", "Seconds an image", *SIZE_HEADS]
    return table("costs", "Section 4.2: success, queries and time", caption, head, rows)


def equal_distortion(grid: ImageGrid) -> Record:
    """Compare wavelet and pixel methods, with every perturbation rescaled to one size."""
    rows = []
    for name, method in EQUAL.items():
        outcomes = [grid.outcome(name, column) for column in grid.equal_columns]
        space = SPACES[method.method]
        cells = [*map(_rate, outcomes), _mean(grid.early_change(name)), *_sizes(*outcomes)]
        rows.append(row(space, _label(grid, name), cells, _is_ours(name)))
    caption = (
        f"The paper lacks this comparison. Every perturbation is scaled to {EQUAL_L2:.0%} of its "
        "image's norm. The three fast generators have the same loss and width. Early "
        "layers are the surrogate's blocks that do the first quarter of its work."
    )
    head = ["Method", *map(grid.title, grid.equal_columns), "Change in early layers", *SIZE_HEADS]
    rows.sort(key=lambda one: list(SPACES.values()).index(one["group"]))
    return table(
        "equal-distortion", "Wavelet against pixel space, at equal distortion", caption, head, rows
    )
