"""What a reader must know before trusting any figure."""

from foolmeter.evaluation.gate import model_errors
from foolmeter.evaluation.metrics import at_chance
from foolmeter.evaluation.results import AuditResults
from foolmeter.evaluation.untested import UNTESTED
from foolmeter.report.defences import masking
from foolmeter.report.verdict import headline_case
from foolmeter.report.wording import percent

ROUNDED = "It returned NaN or an unknown class, or rounded its scores on some calls only."


def cautions(results: AuditResults) -> list[str]:
    """Return the cautions of a report, with the gravest first."""
    clean, model, data, notes = results.clean, results.model, results.data, list[str]()
    if at_chance(clean):
        notes.append(
            f"Robustness means nothing here: on {clean.n:,} clean {data.kind} the model "
            f"cannot be told from chance (balanced accuracy {percent(clean.balanced_accuracy)}, "
            f"chance {percent(clean.chance)}). Check the data's units, its channel order and "
            "the mapping of its labels, or audit more inputs."
        )
    notes += results.hints
    notes += _untested(results) + masking(results)
    if errors := model_errors(results):
        notes.append(
            f"The model failed on {errors:,} of {clean.n:,} {data.kind}, or on queries that "
            "their attack needed. They count as neither fooled nor held, and never as robust. "
            f"{model.last_error or ROUNDED}".strip()
        )
    if model.unsteady:
        notes.append(
            f"The model answers at random: {percent(model.unsteady)} of repeated queries got "
            "another label. Each input was therefore judged by repeated votes, and chance flips "
            "are not credited to any attack."
        )
    if data.trained_on:
        notes.append(
            f"{data.trained_on:,} of the audited {data.kind} are the model's own training "
            "inputs, or a defence's, since --pool audits all of the data. Accuracy is overstated."
        )
    unaided = not (results.threat.surrogates or results.threat.generator)
    if data.kind == "images" and unaided and headline_case(results):
        notes.append(
            "The attacker was given no model of their own, and queries alone teach little about an "
            "image model. A real one can download a surrogate: audit again with --surrogate."
        )
    if data.simulated:
        notes.append("The data is simulated. These figures say nothing about real data.")
    return notes


def _untested(results: AuditResults) -> list[str]:
    """Say which inputs each attack did not test, and why. Errors have a note of their own."""
    notes, kind = [], results.data.kind
    for run in results.undefended_runs:
        if run.failure:
            notes.append(f"{run.attack} could not be mounted: {run.failure}.")
        elif run.eps_text == results.undefended_runs[-1].eps_text:
            notes += [
                f"{run.attack} left {count:,} of the {kind} untested, because "
                f"{UNTESTED[reason]}. They do not count as robust."
                for reason, count in run.untested.items()
                if reason not in ("model_error", "depends_on_others")
            ]
    return list(dict.fromkeys(notes))
