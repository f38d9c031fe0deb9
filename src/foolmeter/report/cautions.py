"""What a reader must know before trusting any figure."""

from foolmeter.core.records import Record
from foolmeter.evaluation.metrics import at_chance
from foolmeter.evaluation.searches import DEAD_ENDS
from foolmeter.report.defences import masking, undefended
from foolmeter.report.verdict import headline_case, model_errors
from foolmeter.report.wording import percent


def cautions(results: Record) -> list[str]:
    """The gravest first."""
    results = undefended(results)
    clean, model, data, notes = results["clean"], results["model"], results["data"], []
    if at_chance(clean):
        notes.append(
            f"Robustness means nothing here: on {clean['n']:,} clean {data['kind']} the model "
            f"cannot be told from chance (balanced accuracy {percent(clean['balanced_accuracy'])}, "
            f"chance {percent(clean['chance'])}). Check the data's units, its channel order and "
            "the mapping of its labels, or audit more inputs."
        )
    notes += results.get("hints", [])
    failures = {run["attack"]: run["failure"] for run in results["runs"] if run["failure"]}
    notes += [f"{name} could not be mounted: {reason}." for name, reason in failures.items()]
    notes += _stuck(results) + masking(results)
    if errors := model_errors(results):
        notes.append(
            f"The model failed on {errors:,} of {clean['n']:,} {data['kind']}. They count as "
            f"neither fooled nor held, and never as robust. {model['last_error'] or ''}".strip()
        )
    if model["unsteady"]:
        notes.append(
            f"The model answers at random: {percent(model['unsteady'])} of repeated queries got "
            "another label. Each input was therefore judged by repeated votes, and chance flips "
            "are not credited to any attack."
        )
    if data["trained_on"]:
        notes.append(
            f"{data['trained_on']:,} of the audited {data['kind']} are the model's own training "
            "inputs, or a defence's, since --pool audits all of the data. Accuracy is overstated."
        )
    unaided = not (results["threat"]["surrogates"] or results["threat"]["generator"])
    if data["kind"] == "images" and unaided and headline_case(results):
        notes.append(
            "The attacker was given no model of their own, and queries alone teach little about an "
            "image model. A real one can download a surrogate: audit again with --surrogate."
        )
    if data["simulated"]:
        notes.append("The data is simulated. These figures say nothing about real data.")
    return notes


def _stuck(results: Record) -> list[str]:
    """Inputs on which a search could not get going, though it did on others."""
    notes = [
        f"For {run['attack']} on {run['stops'][stop]:,} of the "
        f"{results['data']['kind']}, {reason}. "
        "That is no sign of robustness."
        for run in results["runs"]
        for stop, reason in DEAD_ENDS.items()
        if stop in run.get("stops", ()) and not run["failure"]
    ]
    return list(dict.fromkeys(notes))
