"""The EEG paper's claims. Each is judged on paired differences, with one for each target.

A target's substitutes are averaged. Targets of one architecture on one data set form a stratum.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import fmean

from foolmeter.core.records import Record
from foolmeter.papers.claims import CELL_FAILED, NOT_LEVELLED, Hypothesis
from foolmeter.papers.eeg.published import TABLE_I
from foolmeter.papers.eeg.tables import select

RCA, BCA, FLIPS = "accuracy", "balanced_accuracy", "flip_rate"
# A side of a comparison says which measurements it takes, and which figure it reads from each.
Side = tuple[Callable[[Record], bool], Callable[[Record], float]]
HARMLESS, FAINT = 0.02, 0.25
MAIN_CLAIM = "Query synthesis beats the Jacobian method in BCA"


def _side(method: str, figure: str = BCA, when: Callable[[Record], bool] = bool) -> Side:
    return (lambda one: one["method"] == method and when(one)), (lambda one: one[figure])


def _point(method: str, place: int) -> Side:
    return _side(method)[0], lambda one: one["points"][place][BCA]


def _combined(
    measurements: list[Record], sides: list[Side], signs: tuple[int, ...]
) -> tuple[list[float], list[tuple[str, ...]], str | None]:
    """Return each target's signed sum of the sides, its stratum, and any obstacle to a verdict.

    A target that lacks one of the sides is left out.
    """
    by_target, values, strata, obstacle = defaultdict(list), [], [], None
    for one in measurements:
        by_target[one["model"]].append(one)
    for own in by_target.values():
        groups = [list(filter(chosen, own)) for chosen, _ in sides]
        used = [one for group in groups for one in group]
        if not all(groups):
            continue
        if any(one["failed"] for one in used):
            obstacle = CELL_FAILED
            continue
        if not all(one["levelled"] for one in used):
            obstacle = obstacle or NOT_LEVELLED
        terms = zip(signs, sides, groups, strict=True)
        values.append(sum(sign * fmean(map(side[1], group)) for sign, side, group in terms))
        strata.append(tuple(used[0][key] for key in ("experiment", "data", "target")))
    return values, strata, obstacle


def _paper() -> list[Record]:
    """Return Table I as measurements, so that the paper's figures are computed as ours are."""
    keys = ("experiment", "paradigm", "target", "method", "substitute")
    return [
        dict(zip(keys, place, strict=True))
        | {"data": place[1], "model": place[:3], RCA: rca, BCA: bca}
        | {"failed": False, "levelled": True}
        for place, (rca, bca) in TABLE_I.items()
    ]


def _judged(
    claim: Hypothesis,
    ours: list[Record],
    theirs: list[Record],
    *sides: Side,
    signs: tuple[int, ...] = (1, -1),
) -> Record:
    values, strata, obstacle = _combined(ours, list(sides), signs)
    record = claim.judged(values, obstacle, strata=strata)
    if values := _combined(theirs, list(sides), signs)[0]:
        record["published"] = f"{fmean(values):+.1f}"
    return record


def claims(measurements: list[Record], sets: list[Record]) -> Iterator[Record]:
    """Yield each verdict. Beside real data, a simulated set counts only in the claim about it."""
    real = [data["name"] for data in sets if not data["simulated"]]
    pooled = [one for one in measurements if not real or one["data"] in real]
    every, tabled = (
        [one for one in some if one["experiment"] != "curve"] for some in (measurements, pooled)
    )
    yield from _of_table(tabled, every, sets)
    yield from _of_figures(tabled, select(pooled, experiment="curve"))
    # A flip repairs an epoch that was wrong, so accuracy hides part of an attack's strength.
    claim = Hypothesis(
        "Query synthesis flips more answers than the Jacobian method",
        "Flip rate under synthesis less that under Jacobian",
        ours=True,
    )
    yield _judged(claim, tabled, [], _side("synthesis", FLIPS), _side("jacobian", FLIPS))
    for text, weaker, stronger, measure in (
        ("Synthesised queries add to what S0 teaches", "start", "synthesis", "with S0 alone"),
        ("substitute beats query synthesis", "synthesis", "substitute", "under synthesis"),
    ):
        claim = Hypothesis(text, f"BCA {measure} less BCA under {stronger}", ours=True)
        yield _judged(claim, tabled, [], _side(weaker), _side(stronger))


def _of_table(ours: list[Record], every: list[Record], sets: list[Record]) -> Iterator[Record]:
    def same(one: Record) -> bool:
        return bool(one["target"] == one["substitute"])

    def other(one: Record) -> bool:
        return not same(one)

    def evoked(shallow: bool) -> Side:
        return _side(
            "synthesis",
            when=lambda one: (
                one["paradigm"] in ("p300", "ern")
                and one["target"] != "shallow"
                and (one["substitute"] == "shallow") == shallow
            ),
        )

    paper, gain = _paper(), "{} under Jacobian less that under synthesis"
    harmless = Hypothesis(
        "Random noise is no attack", "BCA lost to noise", bound=HARMLESS, below=True
    )
    yield _judged(harmless, ours, paper, _side("clean"), _side("noise"))
    transfers = Hypothesis(
        "Attacks transfer from a substitute", "BCA under noise less that under synthesis"
    )
    yield _judged(transfers, ours, paper, _side("noise"), _side("synthesis"))
    for name, figure in {"RCA": RCA, "BCA": BCA}.items():
        claim = Hypothesis(
            f"Query synthesis beats the Jacobian method in {name}", gain.format(name)
        )
        yield _judged(claim, ours, paper, _side("jacobian", figure), _side("synthesis", figure))
    for data in sets if len(sets) > 1 else ():
        claim = Hypothesis(f"It does so on {data['name']}", gain.format("BCA"))
        own, theirs = select(every, data=data["name"]), select(paper, paradigm=data["paradigm"])
        yield _judged(claim, own, theirs, _side("jacobian"), _side("synthesis"))
    claim = Hypothesis(
        "Its lead is larger when the architectures match",
        "Its lead in BCA where they do, less that where they do not",
    )
    sides = [
        _side(method, when=when) for when in (same, other) for method in ("jacobian", "synthesis")
    ]
    yield _judged(claim, ours, paper, *sides, signs=(1, -1, -1, 1))
    claim = Hypothesis(
        "On P300 and ERN, ShallowCNN is a poor substitute for the other two",
        "BCA under a ShallowCNN substitute less that under the others",
    )
    yield _judged(claim, ours, paper, evoked(True), evoked(False))


def _of_figures(tabled: list[Record], curves: list[Record]) -> Iterator[Record]:
    claim = Hypothesis(
        "More queries give a stronger attack",
        "BCA under synthesis at the first point of Fig. 1, less that at the last",
    )
    yield _judged(claim, curves, [], _point("synthesis", 0), _point("synthesis", -1))
    claim = Hypothesis(
        "Synthesis matches the Jacobian method with half the queries",
        "BCA under Jacobian at the last point of Fig. 1, less that under synthesis at "
        "the one before",
        bound=-HARMLESS,
    )
    yield _judged(claim, curves, [], _point("jacobian", -1), _point("synthesis", -2))
    claim = Hypothesis(
        "The perturbations are faint in a spectrogram",
        "Their mean amplitude, as a share of the originals'",
        bound=FAINT,
        below=True,
    )
    faint = _side("synthesis", "amplitude", lambda one: "amplitude" in one)
    yield _judged(claim, tabled, [], faint, signs=(1,))
