"""Load ONNX files, and run them with onnxruntime."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from foolmeter.core.errors import InputError, listed
from foolmeter.core.files import FORMAT, check_format
from foolmeter.core.keys import key_of
from foolmeter.core.labels import label_text
from foolmeter.core.samples import Classes, Samples
from foolmeter.core.tensor_files import tupled
from foolmeter.targets.estimators import regressor_error
from foolmeter.targets.file_keys import weights_key
from foolmeter.targets.input_spec import InputSpec
from foolmeter.targets.loading import Loading
from foolmeter.targets.model import Model
from foolmeter.targets.outputs import OutputChoice, with_labels
from foolmeter.targets.twins.sources import OnnxSource

METADATA_KEY = "foolmeter"
DTYPES = {"float": "float32", "double": "float64"}


def open_session(source: Path | bytes, device: torch.device | None = None) -> Any:
    """Open an ONNX model in onnxruntime, on the GPU if ``device`` is one that it supports."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads that spin would take the cores from the attack's own work.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    wanted = ["CUDAExecutionProvider"] * (device is not None and device.type == "cuda")
    providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(source, options, [*providers, "CPUExecutionProvider"])


def describe(model: Model, data: Samples) -> str:
    """Return the metadata for a file that we export. ``data`` must have the model's classes."""
    assert data.classes is not None
    domain = data.domain
    parts = {name: digests.tolist() for name, digests in model.parts.items()}
    about = {"unit": domain.unit, "sfreq": domain.sfreq, "ch_names": domain.ch_names}
    return json.dumps({"format": FORMAT, "classes": asdict(data.classes), "parts": parts, **about})


def load_onnx(path: Path, loading: Loading) -> Model:
    """Load an ONNX file that has one input tensor."""
    try:
        session = open_session(path, loading.device)
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"{path} cannot be read as ONNX: {error}") from error
    inputs = session.get_inputs()
    if len(inputs) != 1 or not inputs[0].type.startswith("tensor("):
        given = listed(one.name for one in inputs)
        raise InputError(f"{path} takes the inputs {given}. foolmeter can feed exactly one tensor.")
    kind = inputs[0].type.removeprefix("tensor(").removesuffix(")")
    declared = tuple(
        side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape
    )
    input_spec = InputSpec(declared or None, np.dtype(DTYPES.get(kind, kind)))
    names = [output.name for output in session.get_outputs()]
    if names == ["variable"] and session.get_modelmeta().producer_name == "skl2onnx":
        raise regressor_error(path.name, "skl2onnx exported it without a label output")

    def function(x: np.ndarray) -> np.ndarray:
        parts = []
        for batch, real in input_spec.batches(x):
            raw = dict(zip(names, session.run(names, {inputs[0].name: batch}), strict=True))
            outputs = {name: output_array(values) for name, values in raw.items()}
            names[:] = OutputChoice(loading.output, loading.scores, model.choice.n_classes).names(
                outputs
            )
            if isinstance(rows := raw[names[0]], list):  # scikit-learn's exports name each score
                labels = tuple(map(label_text, rows[0]))
                model.classes = Classes(labels, labels)
            chosen = (np.atleast_1d(outputs[name]).reshape(len(batch), -1) for name in names)
            parts.append(with_labels(*chosen)[:real])
        return np.concatenate(parts)

    key = key_of(weights_key(path), loading.output)
    model = Model(
        path.name, function, source_key=key, input_spec=input_spec, **_about(session, path)
    )
    model.source = OnnxSource(path.resolve(), loading.output)
    return model


def output_array(values: Any) -> np.ndarray:
    """Convert an output to an array, if it is a list of maps from labels to scores."""
    return np.array([list(row.values()) for row in values]) if isinstance(values, list) else values


def _about(session: Any, path: Path) -> dict[str, Any]:
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    if text is None:
        return {}
    about = json.loads(text)
    check_format(about.pop("format"), path)
    parts = {name: np.array(digests, dtype=np.int64) for name, digests in about["parts"].items()}
    return tupled(about) | {"classes": Classes(**tupled(about["classes"])), "parts": parts}
