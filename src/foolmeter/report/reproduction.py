"""A reproduction's results, and the folder that holds them."""

import base64
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from foolmeter.core.files import atomic
from foolmeter.core.records import Record
from foolmeter.report import paper_tables
from foolmeter.report.saved import Saved
from foolmeter.report.tables import write_csv

if TYPE_CHECKING:
    from foolmeter.report.drawing import Picture


class Reproduction(Saved):
    @property
    def claims(self) -> list[Record]:
        """Each has its ``claim``, ``estimate``, ``interval``, ``verdict`` and ``reason``."""
        return list(self.results["claims"])

    def html(self) -> str:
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
