"""Write a defended torch model as one ONNX file, and check that it answers as the original does."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch

from foolmeter.core.errors import InputError, import_extra
from foolmeter.core.files import atomic
from foolmeter.core.samples import Samples
from foolmeter.defences.spec import DefenceSpec
from foolmeter.targets.model import Model
from foolmeter.targets.onnx_file import METADATA_KEY, describe, open_session

TOLERANCE = 0.02


def check_exportable(defence: DefenceSpec, model: Model) -> None:
    """Raise `InputError` if this defence or this model cannot be written as ONNX."""
    if defence.is_random or defence.name == "jpeg":
        raise InputError(f"ONNX cannot hold {defence.name}. Write a .safetensors file instead.")
    if model.network is None:
        raise InputError(
            f"Only a torch module can be written as ONNX, and {model.name} is not one."
        )
    import_extra("onnxscript", "export")


def export_onnx(model: Model, data: Samples, path: Path) -> None:
    """Write the model as ONNX, after checking that the file gives the same scores.

    The file takes any number of float32 inputs of the data's commonest shape, in the data's unit.
    """
    assert model.network is not None
    x = data.read(np.arange(5) % len(data), data.shape[1:])
    advice = "The training is kept: run the same command with an --out that ends in .safetensors."
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                model.network,
                (x[:2],),
                input_names=["x"],
                output_names=["scores"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                dynamo=True,
                verbose=False,
            )
            assert program is not None
            program.model.metadata_props[METADATA_KEY] = describe(model, data)
            content = program.model_proto.SerializeToString()
            exported = open_session(content).run(None, {"x": x[2:].numpy()})[0]
            wanted = model.network(x[2:]).cpu().numpy()
    except Exception as error:  # The exporter and the runtime each raise many kinds of error.
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"{model.name} cannot be written as ONNX: {reason} {advice}") from error
    if not np.abs(exported - wanted).max() <= TOLERANCE * max(np.ptp(wanted), 1e-3):
        raise InputError(f"As ONNX, {model.name} gives other scores than in torch. {advice}")
    with atomic(path) as file:
        file.write(content)
