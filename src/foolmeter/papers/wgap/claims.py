"""The paper's claims, each judged on paired images."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from foolmeter.core.records import Record
from foolmeter.papers.claims import CELL_FAILED, NOT_LEVELLED, Claim
from foolmeter.papers.wgap.grid import PRGF, ImageGrid, Outcome
from foolmeter.papers.wgap.protocol import MODELS, PAPER_QUERIES

PLAIN, DEFENDED = tuple(MODELS), ("jpeg", "randomization", "denoiser")
J1 = "WGAP-J1(ε1)"
RATIO = "Fooling ratio of {} less that of {}"

# The text; the row that should fool more, and the other; the columns; the paper's difference.
DUELS = [
    ("WGAP fools undefended models more than GAP", J1, "GAP", PLAIN, "+11.9"),
    ("WGAP fools them more than GAP(ε) of the same budget", J1, "GAP(ε1)", PLAIN, "+7.5"),
    ("The finest scale is stronger than the coarsest", J1, "WGAP-J3(ε1)", PLAIN, "+26.6"),
    ("A larger budget fools more", "WGAP-J1(ε2)", J1, PLAIN, "+2.9"),
    ("WGAP gets past defences that stop GAP", J1, "GAP", DEFENDED, "+60.5"),
    ("Behind ComDefend, WGAP beats GAP", J1, "GAP", ("comdefend",), "+37.0"),
    ("Behind ComDefend, WGAP beats P-RGF's replayed images", J1, PRGF, ("comdefend",), "+40.8"),
]
ADDED_DUELS = [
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
    claim: Claim,
    first: Sequence[Outcome | None],
    second: Sequence[Outcome | None] = (),
    measure: Measure = _fooled,
    obstacle: str | None = None,
) -> Record:
    """Each image's mean over the first outcomes, less that over any second ones."""
    if len(known := [one for one in (*first, *second) if one]) < len(first) + len(second):
        return claim.judged([], CELL_FAILED)
    count = min(len(one.after) for one in known)
    values = np.stack([measure(one)[:count] for one in known])
    gains = values[: len(first)].mean(0) - (values[len(first) :].mean(0) if second else 0)
    obstacle = obstacle if all(one.levelled for one in known) else NOT_LEVELLED
    return claim.judged(gains, obstacle, coarse=measure is _fooled)


def claims(grid: ImageGrid) -> Iterator[Record]:
    def outcomes(row: str, columns: Sequence[str]) -> list[Outcome | None]:
        return [grid.outcome(row, column) for column in columns]

    for text, first, second, columns, paper in DUELS:
        claim = Claim(text, RATIO.format(first, second), paper)
        yield _difference(claim, outcomes(first, columns), outcomes(second, columns))
    yield _early_layers(grid)
    cap, searches = grid.study.settings.queries, outcomes(PRGF, PLAIN)
    yield _difference(
        Claim("P-RGF distorts less than WGAP", f"Relative L2 of {J1} less that of P-RGF", "+2.8"),
        outcomes(J1, PLAIN[:1]),
        searches[:1],
        lambda one: one.sizes["relative_l2"],
    )
    yield _difference(
        Claim("P-RGF fools nearly every image", "Its fooling ratio", "98.8", bound=0.9),
        searches,
        obstacle=None if cap >= PAPER_QUERIES else "it had far fewer queries than in the paper",
    )
    yield _difference(
        Claim(
            "Defences make P-RGF spend more queries",
            "Share of the cap spent behind JPEG and Randomization, less that without",
            "+13.2",
        ),
        outcomes(PRGF, DEFENDED[:2]),
        searches[:1],
        lambda one: one.queries / cap,
    )
    yield _speed(searches[0], grid.outcome(J1, PLAIN[0]))
    for text, first, second in ADDED_DUELS:
        claim = Claim(text, RATIO.format(first, second), ours=True)
        yield _difference(claim, outcomes(first, PLAIN), outcomes(second, PLAIN))


def _early_layers(grid: ImageGrid) -> Record:
    """The paper's hypothesis, which it never measures. Only our recipe is held to a distortion."""
    rows = "fast, in level 1", "fast, in pixels"
    claim = Claim(
        "Fine wavelet details disrupt early layers more than pixels do",
        "Relative change of early features, {} less {}".format(*rows),
    )
    first, second = map(grid.early_change, rows)
    if first is None or second is None:
        return claim.judged([], CELL_FAILED)
    return claim.judged(first - second, None if all(map(grid.levelled, rows)) else NOT_LEVELLED)


def _speed(search: Outcome | None, generator: Outcome | None) -> Record:
    """A generator's time does not depend on its training."""
    claim = Claim(
        "WGAP takes a fraction of P-RGF's time",
        "Its time, as a share of P-RGF's",
        bound=0.5,
        below=True,
    )
    if search is None or generator is None:
        return claim.judged([], CELL_FAILED)
    record = claim.judged(generator.seconds.mean() / search.seconds)
    figures = {name: record[name] for name in ("estimate", "interval")}
    return record | dict.fromkeys(figures) | {"seconds": figures}
