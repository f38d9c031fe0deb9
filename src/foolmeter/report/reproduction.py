"""A reproduction's results, and the folder that holds them."""

import base64
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from foolmeter.core.entries import Entry
from foolmeter.core.files import atomic
from foolmeter.report import paper_tables
from foolmeter.report.saved import Saved
from foolmeter.report.tables import write_csv

if TYPE_CHECKING:
    import pandas

    from foolmeter.report.drawing import Picture


class Timing(Entry):
    """The estimate and interval of a claim about time, which differ from run to run."""

    estimate: float | None
    interval: Sequence[float] | None


class Claim(Entry):
    """One of a paper's claims, with the verdict on it. Its fields can also be looked up by key.

    Attributes:
        claim: The claim, in a few words.
        measure: What was measured to test it, and on which side of what bound that should lie.
        published: The paper's own figure in percentage points, as text. It may be empty.
        ours: Whether it is a question that the paper does not ask.
        estimate: The mean of the measure, as a share: 0.03 is 3 percentage points.
        interval: Its 95% interval, or None if there were too few measurements.
        n: The number of independent measurements, such as trained targets or images.
        verdict: ``"holds"``, ``"does not hold"`` or ``"inconclusive"``.
        reason: Why it is inconclusive, or else an empty text.
        seconds: For a claim about time, this holds the estimate and the interval instead.
        unit: What ``n`` counts, if that is not the ``unit`` of the whole reproduction.
    """

    claim: str
    measure: str
    published: str
    ours: bool
    estimate: float | None
    interval: Sequence[float] | None
    n: int
    verdict: str
    reason: str
    seconds: Timing | None = None
    unit: str | None = None


class Reproduction(Saved):
    """The results of reproducing a paper, with the folder that holds its networks and figures.

    A notebook shows it as the page, and printing it says how many of the claims hold.

    Attributes:
        results: The whole of ``results.json``, as plain dicts and lists.
        folder: Where the files that the results name lie.
    """

    @property
    def claims(self) -> list[Claim]:
        """The paper's claims and then foolmeter's own questions, each with its verdict."""
        return [Claim(**one) for one in self.results["claims"]]

    def to_frame(self, *, measurements: bool = False) -> "pandas.DataFrame":
        """Return a pandas table with a row for each claim, and its interval as ``low``, ``high``.

        Args:
            measurements: Give a row for each method against each target instead.
        """
        import pandas

        if measurements:
            return pandas.json_normalize(self.results["measurements"], sep="_")
        rows = []
        for claim in self.claims:
            figures = claim.seconds or claim
            low, high = figures.interval or (None, None)
            row = {k: v for k, v in claim.items() if k not in ("interval", "seconds", "unit")}
            rows.append(row | {"estimate": figures.estimate, "low": low, "high": high})
        return pandas.DataFrame(rows)

    def html(self) -> str:
        """Return the page, with everything inside it."""
        from foolmeter.report.page import reproduction_page

        return reproduction_page(self.results, list(self._figures.values()))

    def save(self, folder: str | Path) -> Path:
        """Write the page and the results, with each table as CSV and each figure as PNG."""
        page = super().save(folder)
        own = page.parent / f"{self.results['size']}-{self.results['id'][:8]}"
        for table in self.results["tables"]:
            write_csv(own / f"{Path(table['name']).name}.csv", paper_tables.csv_rows(table))
        for number, picture in self._figures.items():
            with atomic(own / f"figure-{number}.png", named_by_key=True) as file:
                file.write(base64.b64decode(picture.source.partition(",")[2]))
        return page

    @cached_property
    def _figures(self) -> dict[str, "Picture"]:
        from foolmeter.report.paper_figures import paper_figures  # matplotlib is slow to import

        return paper_figures(self.results, self.folder)

    def _named(self) -> Iterable[str | None]:
        return [exhibit["file"] for exhibit in self.results["exhibits"]]

    def __repr__(self) -> str:
        return " ".join([*paper_tables.cautions(self.results), paper_tables.headline(self.results)])
