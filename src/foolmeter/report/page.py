"""The self-contained HTML pages: one audit, several side by side, or a reproduction."""

from collections.abc import Iterator
from pathlib import Path

import jinja2

from foolmeter.core.files import read_arrays
from foolmeter.core.records import Record
from foolmeter.evaluation.results import (
    AuditResults,
)
from foolmeter.report import (
    ceiling_figures,
    curves,
    defences,
    drawing,
    image_figures,
    paper_tables,
    signal_figures,
    verdict,
    wording,
)
from foolmeter.report.cautions import cautions
from foolmeter.report.drawing import Picture
from foolmeter.report.threat import threat_model

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("foolmeter.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "defences": defences,
    "say": wording,
    "verdict": verdict,
    "cautions_of": cautions,
    "threat_model": threat_model,
}
_TEMPLATES.filters["count"] = "{:,}".format


def audit_page(results: AuditResults, folder: Path) -> str:
    with drawing.house_style():
        pictures = [picture for picture in _pictures(results, folder) if picture is not None]
    return _TEMPLATES.get_template("audit.html").render(r=results, pictures=pictures)


def reproduction_page(results: Record, pictures: list[Picture]) -> str:
    template = _TEMPLATES.get_template("reproduction.html")
    return template.render(r=results, pictures=pictures, paper=paper_tables)


def comparison_page(audits: dict[str, AuditResults]) -> str:
    return _TEMPLATES.get_template("comparison.html").render(audits=audits)


def _pictures(results: AuditResults, folder: Path) -> Iterator[Picture | None]:
    colours = drawing.colours([run.attack for run in results.undefended_runs])
    yield ceiling_figures.by_distance(results)
    yield curves.by_queries(results, colours, "by_queries_per_input")
    yield curves.by_queries(results, colours, "by_queries")
    yield curves.by_eps(results, colours)
    yield ceiling_figures.weak_spots(results)
    largest = results.undefended_runs[-1].eps_text
    runs = [run for run in results.undefended_runs if run.eps_text == largest and run.exhibit]
    runs.sort(key=lambda run: (run.attack == "noise", not run.black_box, -(run.flip_rate or 0)))
    exhibits = {}
    for run in runs:
        exhibits[run.attack] = read_arrays(folder / str(run.exhibit))
    if runs and results.data.kind == "epochs":
        strongest = exhibits[runs[0].attack]
        yield signal_figures.overlay(results, runs[0].attack, strongest)
        yield signal_figures.spectrograms(results, runs[0].attack, strongest)
    elif runs:
        yield image_figures.energy(exhibits, colours)
        yield image_figures.layers(exhibits, colours)
        for run in runs:
            yield image_figures.panels(results, run, exhibits[run.attack])
