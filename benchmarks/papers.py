"""Run the small size of each reproduction, and write its tables and the manual's pictures.

``python benchmarks/papers.py eeg`` or ``wgap`` runs one of them. The same command resumes.
"""

import shutil
import sys
import tarfile

from common import HERE, WORK, data_path, record

import foolmeter
from foolmeter.report import paper_tables

PICTURES = HERE.parent / "docs/pictures"
SHOWN = {"eeg": ("1",), "wgap": ("distortion",)}


def eeg_options():
    p300, motor, ssvep = (data_path(f"eeg/{name}.npz") for name in ("p300", "motor2", "ssvep"))
    return {"data": [f"{p300}@1", "simulated:ern", motor, ssvep]}


def wgap_options():
    if not (images := WORK / "papers/cifar").exists():
        with tarfile.open(data_path("small/cifar.tar.xz")) as archive:
            archive.extractall(images.parent, filter="data")
    networks = data_path("small/networks.py")
    models = [f"{networks}:{name}" for name in ("resnet20", "resnet56", "robust_cifar")]
    return {"data": images, "model": models, "surrogate": f"{networks}:resnet32"}


def markdown(head, rows):
    return ["", *(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *rows]), ""]


def verdicts(done):
    rows = [
        [
            claim.claim + " (our question)" * claim.ours,
            claim.measure,
            claim.published,
            paper_tables.measured(claim),
            str(claim.n),
            f"**{claim.verdict}**" + f": {claim.reason}" * bool(claim.reason),
        ]
        for claim in done.claims
    ]
    head = ["Claim", "Measure", "Paper", "Ours, with its 95% interval", "n", "Verdict"]
    return markdown(head, rows)


def table(one):
    rows, group = [], ""
    for row in one["rows"]:
        if row["group"] != group:
            rows.append([f"*{(group := row['group'])}*"])
        texts = [(paper_tables.ours(cell), paper_tables.theirs(cell)) for cell in row["cells"]]
        label = f"**{row['label']}**" if row["ours"] else row["label"]
        rows.append([label, *(ours + f" ({theirs})" * bool(theirs) for ours, theirs in texts)])
    return [f"## {one['title']}", *markdown(one["head"], rows), one["caption"], ""]


def write(done):
    """Write a reproduction's tables to results/, and copy its pictures to the manual."""
    results, paper = done.results, done.results["paper"]
    lines = [
        f"# The reproduction of {results['authors']}",
        "",
        f"`python benchmarks/papers.py {paper}` writes this file. Rates are in percent, with the "
        "paper's in brackets.",
        "",
        f"{done!r}",
        "",
        results["protocol"],
        "",
        *(f"- **{data['name']}.** {data['account']}" for data in results["data"]),
        *verdicts(done),
        *(line for one in results["tables"] for line in table(one)),
    ]
    (HERE / "results" / f"{paper}_reproduction.md").write_text("\n".join(lines))
    kept = ("tasks", "failures", "seconds", "claims")
    record(f"{paper}_reproduction", {key: results[key] for key in kept})
    PICTURES.mkdir(exist_ok=True)
    for name in SHOWN[paper]:
        figure = done.folder / f"small-{results['id'][:8]}/figure-{name}.png"
        shutil.copy(figure, PICTURES / f"{paper}-{figure.name}")


if __name__ == "__main__":
    for paper in sys.argv[1:] or SHOWN:
        options = {"eeg": eeg_options, "wgap": wgap_options}[paper]()
        write(foolmeter.reproduce(paper, size="small", out=WORK / "papers" / paper, **options))
