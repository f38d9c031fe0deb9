"""An audit's summary in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from foolmeter.report import verdict
from foolmeter.report.wording import Record, all_runs, percent, run_name

RATES = ("flip_rate", "accuracy", "balanced_accuracy", "robust_balanced_accuracy")


def print_summary(results: Record) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    table = Table("attack", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("eps", "flipped", "RCA", "BCA", "robust BCA", "queries"):
        table.add_column(heading, justify="right")
    table.add_row("clean", "", "", *(percent(results["clean"][name]) for name in RATES[1:3]))
    for run in all_runs(results):
        queries = run["queries"]["setup"] + run["queries"]["per_input_total"]
        rates = (percent(run[name]) for name in RATES)
        aside = run in results["comparisons"] or not run["black_box"]
        cost = f"{queries:,}" if run["black_box"] else "–"
        table.add_row(run_name(run), run["eps_text"], *rates, cost, style="dim" if aside else None)
    console.print(table)
    for caution in verdict.cautions(results):
        console.print(caution, style="yellow")
    console.print(" ".join(verdict.findings(results)))
