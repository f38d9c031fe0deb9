"""Run both reproductions at the small size, and write docs/reproductions.md from their results."""

import csv
import shutil

from common import HERE, WORK, data_path, record
from PIL import Image

import foolmeter
from foolmeter.papers.wgap.reproduction import PICTURES
from foolmeter.papers.wgap.sources import read_images
from foolmeter.report import paper_tables

DOCS = HERE.parent / "docs"
PREFACE = """# Our reproductions

`python benchmarks/papers.py` runs both at the small size, and writes this page.
[Reproducing](reproducing.md) has the protocols, and [Benchmarks](benchmarks.md#the-two-papers) the
hardware, the data's credits and what we make of the results. Rates are in
percent, with the paper's in brackets.
"""


def markdown(head, rows):
    return ["", *(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *rows]), ""]


def verdicts(results):
    rows = [
        [
            claim["claim"] + " (our question)" * claim["ours"],
            claim["measure"],
            claim["published"],
            paper_tables.measured(claim),
            f"**{claim['verdict']}**" + f": {claim['reason']}" * bool(claim["reason"]),
        ]
        for claim in results["claims"]
    ]
    return markdown(["Claim", "Measure", "Paper", "Ours, with its 95% interval", "Verdict"], rows)


def table(one):
    rows, group = [], ""
    for row in one["rows"]:
        if row["group"] != group:
            rows.append([f"*{(group := row['group'])}*"])
        texts = [(paper_tables.ours(cell), paper_tables.theirs(cell)) for cell in row["cells"]]
        label = f"**{row['label']}**" if row["ours"] else row["label"]
        rows.append([label, *(ours + f" ({theirs})" * bool(theirs) for ours, theirs in texts)])
    alike = " A row with one figure needs no named substitute." * one["name"].startswith("table-i-")
    return [f"### {one['title']}", *markdown(one["head"], rows), one["caption"] + alike, ""]


def photo_credits():
    tested = read_images((data_path("images"),), "small", 0)[1]
    with data_path("images/attribution.csv").open(encoding="utf-8") as file:
        about = {row["ImageId"]: row for row in csv.DictReader(file)}
    shown = [about[tested.source.source.paths[row].stem] for row in tested.rows[:PICTURES]]
    authors = ", ".join(f"[{one['Author']}]({one['OriginalLandingURL']})" for one in shown)
    return (
        f"The photographs are by {authors}, under [CC BY 2.0]({shown[0]['License']}): cropped, "
        "reduced and perturbed."
    )


def section(done):
    results, folder = done.results, done.folder
    lines = [
        f"## {results['authors']}",
        "",
        paper_tables.headline(results),
        "",
        results["protocol"],
        "",
    ]
    lines += [f"- **{data['name']}.** {data['account']}" for data in results["data"]]
    lines += verdicts(results) + [line for one in results["tables"] for line in table(one)]
    for figure in sorted(folder.glob(f"small-{results['id'][:8]}/figure-*.png")):
        if results["paper"] == "eeg":
            shutil.copy(figure, DOCS / (name := f"eeg-{figure.name}"))
        else:
            Image.open(figure).convert("RGB").save(
                DOCS / (name := f"wgap-{figure.stem}.jpg"), quality=80
            )
        lines += [f"![Fig. {figure.stem[-1]}]({name})", ""]
    if results["paper"] == "wgap":
        lines += [photo_credits(), ""]
    record(
        f"{results['paper']}_reproduction",
        {key: results[key] for key in ("tasks", "failures", "seconds", "claims")},
    )
    return lines


if __name__ == "__main__":
    sets = [data_path("eeg/p300.npz"), "simulated:ern", data_path("eeg/motor4.npz")]
    page = [PREFACE]
    for paper, data in {"eeg": sets, "wgap": data_path("images")}.items():
        page += section(
            foolmeter.reproduce(paper, size="small", data=data, out=WORK / "papers" / paper)
        )
    (DOCS / "reproductions.md").write_text("\n".join(page))
