"""What an audit found, in plain words."""

from foolmeter.core.errors import listed, shape_text
from foolmeter.report.wording import Record, percent, size, unit_of

NO_PROOF = "A failed attack proves no robustness: a stronger one may exist."


def headline_case(results: Record) -> Record | None:
    """The worst case at the largest eps, unless there is none that says anything."""
    worst: Record | None = results["worst_case"][-1] if results["worst_case"] else None
    if worst is None or worst["flip_rate"] is None or worst["attacks"] == ["noise"]:
        return None
    return worst


def model_errors(results: Record) -> int:
    """The most inputs on which the model gave no answer, at any one eps."""
    return int(
        max(r["errors"] or 0 for r in [results["clean"], *results["worst_case"], *results["runs"]])
    )


def at_chance(results: Record) -> bool:
    clean = results["clean"]
    bounds = clean["balanced_accuracy_interval"]
    return bounds is not None and clean["chance"] < 1 and bounds[0] <= clean["chance"]


def cautions(results: Record) -> list[str]:
    """What a reader must know before trusting any figure, the gravest first."""
    clean, model, data, notes = results["clean"], results["model"], results["data"], []
    if at_chance(results):
        notes.append(
            f"Robustness means nothing here: on {clean['n']:,} clean {data['kind']} the model "
            f"cannot be told from chance (balanced accuracy {percent(clean['balanced_accuracy'])}, "
            f"chance {percent(clean['chance'])}). Check the data's units, its channel order and "
            "the mapping of its labels, or audit more inputs."
        )
    failures = {run["attack"]: run["failure"] for run in results["runs"] if run["failure"]}
    notes += [f"{name} could not be mounted: {reason}." for name, reason in failures.items()]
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
            "inputs, since --pool audits all of the data. Its accuracy is overstated."
        )
    unaided = not (results["threat"]["surrogates"] or results["threat"]["generator"])
    if data["kind"] == "images" and unaided and headline_case(results):
        notes.append(
            "The attacker was given no model of their own, and labels alone teach little about an "
            "image model. A real one can download a surrogate: audit again with --surrogate."
        )
    if data["simulated"]:
        notes.append("The data is simulated. These figures say nothing about real data.")
    return notes


def findings(results: Record) -> list[str]:
    """The verdict. Its first sentence can stand alone."""
    worst, clean, kind = headline_case(results), results["clean"], results["data"]["kind"]
    if worst is None:
        failed = any(run["failure"] for run in results["runs"])
        why = "an attack could not be mounted" if failed else "no black-box attack was run"
        return [
            f"The audit is inconclusive, because {why}.",
            *_references(results, results["runs"][-1]),
        ]
    runs = [r for r in results["runs"] if r["eps_text"] == worst["eps_text"] and r["black_box"]]
    best = max(runs, key=lambda run: run["flip_rate"] or 0)
    sentences = [
        f"An attacker changes {percent(worst['flip_rate'])} of this model's predictions on "
        f"{clean['n']:,} {kind}, with perturbations within {size(worst, results)}."
    ]
    if worst["robust_balanced_accuracy"] is not None:
        sentences.append(
            f"Balanced accuracy falls from {percent(clean['balanced_accuracy'])} to "
            f"{percent(worst['robust_balanced_accuracy'])}, counting an input only if it is right "
            "before and after every attack."
        )
    if best["flip_rate"]:
        sentences.append(
            f"The strongest single attack, {best['attack']}, changes {percent(best['flip_rate'])} "
            f"with {_cost(best)}."
        )
    if aimed := [run["target_rate"] for run in runs if run.get("target_rate") is not None]:
        target = results["threat"]["target"]
        sentences.append(
            f"Up to {percent(max(aimed))} of the other inputs are turned into {target}."
        )
    return sentences + _halving(runs) + _references(results, worst)


def _cost(run: Record) -> str:
    once, each = run["queries"]["setup"], run["queries"]["per_input_median"]
    parts = [f"{once:,} one-off queries"] if once else []
    parts += [f"{each:g} {'query' if each == 1 else 'queries'} for each input"] if each else []
    return " and ".join(parts) or "no queries"


def _halving(runs: list[Record]) -> list[str]:
    learners = [run for run in runs if "queries_to_halve" in run]
    if not learners:
        return []
    needed = [run["queries_to_halve"] for run in learners if run["queries_to_halve"]]
    if needed:
        return [
            f"{min(needed):,} one-off queries are enough to halve the model's margin over chance."
        ]
    most = max(run["queries"]["setup"] for run in learners)
    return [f"{most:,} one-off queries were not enough to halve the model's margin over chance."]


def _references(results: Record, at: Record) -> list[str]:
    sentences = []
    for run in results["runs"] + results["comparisons"]:
        if run["eps_text"] != at["eps_text"] or run["flip_rate"] is None:
            continue
        rate = percent(run["flip_rate"])
        if run["attack"] == "noise":
            sentences.append(f"Random noise of the same size changes {rate}.")
        elif not run["black_box"]:
            sentences.append(f"With the model's own gradients (white box), {rate} change.")
        elif run["limits"] != at["limits"]:
            sentences.append(f"Limited to {run['limits']}, {run['attack']} changes {rate}.")
    return sentences


def threat_model(results: Record) -> list[tuple[str, str]]:
    """What was audited, and what the attacker could do, as headings with their text."""
    threat, data, model = results["threat"], results["data"], results["model"]
    sizes = {run["eps_text"]: size(run, results) for run in results["runs"]}
    limits = results["runs"][0]["limits"]
    owned = [f"The surrogate {name}." for name in threat["surrogates"]]
    if threat["generator"]:
        owned.append(f"A generator trained against {listed(threat['generator']['surrogates'])}.")
    sees = (
        "The predicted label only"
        if threat["access"] == "labels"
        else "Scores, though these attacks use only the label"
    )
    aim = (
        f"Make the model answer {threat['target']}"
        if threat["target"]
        else "Change each prediction"
    )
    return [
        ("Model", f"{model['name']}. {_resizing(model, data)}".strip()),
        ("Data", f"{data['name']}: {_inputs(results)}. {data['division']}"),
        ("The attacker sees", f"{sees}: no weights, architecture or true labels."),
        ("The attacker owns", " ".join(owned) or "No model of their own."),
        (
            "Query caps",
            f"Each attack may spend {threat['queries']:,} once, and "
            f"{threat['queries_per_input']:,} on each input. None of these attacks asks about an "
            "input more than once, so one that searches input by input may do better.",
        ),
        (
            "Perturbation",
            "; ".join(sizes.values()) + (f". Limited to {limits}." if limits else "."),
        ),
        ("Aim", f"{aim}, whether it was right or wrong."),
    ]


def _inputs(results: Record) -> str:
    data = results["data"]
    text = f"{data['kind']} of {shape_text(data['shape'])}"
    text += f" and {data['sizes'] - 1} other sizes" if data["sizes"] > 1 else ""
    text += f" at {data['sfreq']:g} Hz" if data["sfreq"] else ""
    return text + (
        f", standard deviation {data['std']:.3g} {unit_of(results)}".rstrip() if data["std"] else ""
    )


def _resizing(model: Record, data: Record) -> str:
    if data["kind"] != "images":
        return ""
    if model["resizes"] is None:
        return "It is given images at their own size; whether it resizes them is not known."
    own = shape_text(model["input_size"])
    if model["resizes"]:
        return f"It resizes each image to {own}, after the perturbation has been added."
    return f"It takes the images at {own}, without resizing them."
