"""What was audited, and what the attacker could do."""

from foolmeter.core.errors import listed, shape_text
from foolmeter.evaluation.results import AuditResults, DataDescription, ModelDescription
from foolmeter.report.wording import amount, size


def threat_model(results: AuditResults) -> list[tuple[str, str]]:
    """Describe the setting of an audit, as headings with their text."""
    threat, data, model = results.threat, results.data, results.model
    sizes = {run.eps_text: size(run, results) for run in results.undefended_runs}
    limits = results.undefended_runs[0].limits
    owned = [f"The surrogate {name}." for name in threat.surrogates]
    if threat.generator:
        owned.append(f"A generator trained against {listed(threat.generator['surrogates'])}.")
    sees = "The predicted label only" if threat.access == "labels" else "The scores"
    named = any(not run.black_box for run in results.undefended_runs)
    gradients = " White box alone has the model's gradients." * named
    searching = "A search stops at its first success."
    if not any(run.stops for run in results.undefended_runs):
        searching = "None of these attacks searches input by input; one that does may do better."
    elif threat.minimise:
        searching = "A search spends all of that on shrinking the perturbation."
    aim = f"Make the model answer {threat.target}" if threat.target else "Change each prediction"
    scaled = f", with --input-scale {scale}" if (scale := model.input_scale) else ""
    return [
        ("Model", f"{model.name}{scaled}. {_resizing(model, data)}".strip()),
        ("Data", f"{data.name}: {_inputs(results)}. {data.division}"),
        ("The attacker sees", f"{sees}: no weights, architecture or true labels.{gradients}"),
        ("The attacker owns", " ".join(owned) or "No model of their own."),
        (
            "Query caps",
            f"An attack may make at most {threat.queries:,} one-off queries, and "
            f"{threat.queries_per_input:,} about each input. {searching}",
        ),
        (
            "Perturbation",
            "; ".join(sizes.values()) + (f". Limited to {limits}." if limits else "."),
        ),
        ("Aim", f"{aim}, whether it was right or wrong."),
    ]


def _inputs(results: AuditResults) -> str:
    data = results.data
    text = f"{data.kind} of {shape_text(data.shape)}"
    text += f" and {data.sizes - 1} other sizes" if data.sizes > 1 else ""
    text += f" at {data.sfreq:g} Hz" if data.sfreq else ""
    return text + (f", standard deviation {amount(data.std, results)}" if data.std else "")


def _resizing(model: ModelDescription, data: DataDescription) -> str:
    if data.kind != "images":
        return ""
    if model.input_size is None:
        return "It is given images at their own size; whether it resizes them is not known."
    own = shape_text(model.input_size)
    if model.crops:
        return (
            f"It resizes each image and crops it to {own}, after the perturbation has been added."
        )
    if model.resizes:
        return f"It resizes each image to {own}, after the perturbation has been added."
    return f"It takes the images at {own}, without resizing them."
