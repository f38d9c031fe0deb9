"""The WGAP paper's claims. Each is judged on paired differences, with one for each image."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from foolmeter.core.records import Record
from foolmeter.papers.claims import CELL_FAILED, NOT_LEVELLED, Hypothesis
from foolmeter.papers.wgap.grid import PRGF, ImageGrid, Outcome
from foolmeter.papers.wgap.protocol import FIRST_MODEL, PAPER_QUERIES

# PLAIN stands for every undefended model.
PLAIN, DEFENDED = None, ("jpeg", "randomization", "denoiser")
J1 = "WGAP-J1(ε1)"
RATIO = "Fooling ratio of {} less that of {}"

# Each has its text, the row that should fool more, the other row, the columns, and the paper's gap.
COMPARISONS = [
    ("WGAP fools undefended models more than GAP", J1, "GAP", PLAIN, "+11.9"),
    ("WGAP fools them more than GAP(ε) of the same budget", J1, "GAP(ε1)", PLAIN, "+7.5"),
    ("The finest scale is stronger than the coarsest", J1, "WGAP-J3(ε1)", PLAIN, "+26.6"),
    ("A larger budget fools more", "WGAP-J1(ε2)", J1, PLAIN, "+2.9"),
    ("WGAP gets past defences that stop GAP", J1, "GAP", DEFENDED, "+60.5"),
    ("Behind ComDefend, WGAP beats GAP", J1, "GAP", ("comdefend",), "+37.0"),
    ("Behind ComDefend, WGAP beats P-RGF's replayed images", J1, PRGF, ("comdefend",), "+40.8"),
]
OUR_COMPARISONS = [
    ("At equal distortion, WGAP beats GAP(ε)", f"{J1}, rescaled", "GAP(ε1), rescaled"),
    (
        "At equal distortion, the finest wavelet level beats pixel space",
        "fast, in level 1",
        "fast, in pixels",
    ),
    ("At equal distortion, all levels together beat pixel space", "fast", "fast, in pixels"),
    ("At equal distortion, fast beats WGAP", "fast", f"{J1}, rescaled"),
]
Measure = Callable[[Outcome], np.ndarray]


def _fooled(outcome: Outcome) -> np.ndarray:
    return outcome.fooled


def _difference(
    claim: Hypothesis,
    first: Sequence[Outcome | None],
    second: Sequence[Outcome | None] = (),
    measure: Measure = _fooled,
    obstacle: str | None = None,
) -> Record:
    """Judge each image's mean over the ``first`` outcomes, less its mean over any ``second``."""
    if len(known := [one for one in (*first, *second) if one]) < len(first) + len(second):
        return claim.judged([], CELL_FAILED)
    count = min(len(one.after) for one in known)
    values = np.stack([measure(one)[:count] for one in known])
    gains = values[: len(first)].mean(0) - (values[len(first) :].mean(0) if second else 0)
    obstacle = obstacle if all(one.levelled for one in known) else NOT_LEVELLED
    return claim.judged(gains, obstacle, binary=measure is _fooled)


def claims(grid: ImageGrid) -> Iterator[Record]:
    """Yield the verdict on each of the paper's claims, and then on our own questions."""

    def outcomes(row: str, columns: Sequence[str] | None) -> list[Outcome | None]:
        return [grid.outcome(row, column) for column in columns or grid.study.models]

    for text, first, second, columns, paper in COMPARISONS:
        claim = Hypothesis(text, RATIO.format(first, second), paper)
        yield _difference(claim, outcomes(first, columns), outcomes(second, columns))
    yield _early_layers(grid)
    cap, searches = grid.study.settings.queries, outcomes(PRGF, PLAIN)
    yield _difference(
        Hypothesis(
            "P-RGF distorts less than WGAP", f"Relative L2 of {J1} less that of P-RGF", "+2.8"
        ),
        outcomes(J1, [FIRST_MODEL]),
        searches[:1],
        lambda one: one.sizes["relative_l2"],
    )
    yield _difference(
        Hypothesis("P-RGF fools nearly every image", "Its fooling ratio", "98.8", bound=0.9),
        searches,
        obstacle=None if cap >= PAPER_QUERIES else "it had far fewer queries than in the paper",
    )
    yield _difference(
        Hypothesis(
            "Defences make P-RGF spend more queries",
            "Share of the cap spent behind JPEG and Randomization, less that without",
            "+13.2",
        ),
        outcomes(PRGF, DEFENDED[:2]),
        searches[:1],
        lambda one: one.queries / cap,
    )
    yield _speed(searches[0], grid.outcome(J1, FIRST_MODEL))
    for text, first, second in OUR_COMPARISONS:
        claim = Hypothesis(text, RATIO.format(first, second), ours=True)
        yield _difference(claim, outcomes(first, PLAIN), outcomes(second, PLAIN))


def _early_layers(grid: ImageGrid) -> Record:
    """Test the paper's explanation, which it never measures, with generators of one distortion."""
    rows = "fast, in level 1", "fast, in pixels"
    claim = Hypothesis(
        "Fine wavelet details disrupt early layers more than pixels do",
        "Relative change of early features, {} less {}".format(*rows),
    )
    first, second = map(grid.early_change, rows)
    if first is None or second is None:
        return claim.judged([], CELL_FAILED)
    return claim.judged(first - second, None if all(map(grid.levelled, rows)) else NOT_LEVELLED)


def _speed(search: Outcome | None, generator: Outcome | None) -> Record:
    """Compare times, for each of P-RGF's batches. They do not depend on how training went."""
    claim = Hypothesis(
        "WGAP takes a fraction of P-RGF's time",
        "Its time, as a share of P-RGF's",
        bound=0.5,
        below=True,
    )
    if search is None or generator is None:
        return claim.judged([], CELL_FAILED)
    record = claim.judged(generator.seconds.mean() / search.seconds)
    figures = {name: record[name] for name in ("estimate", "interval")}
    return record | dict.fromkeys(figures) | {"seconds": figures, "unit": "batches"}
