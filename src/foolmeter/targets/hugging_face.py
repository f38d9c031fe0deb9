"""Hugging Face image classifiers, behind their own image processors."""

from contextlib import suppress
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from foolmeter.core.errors import InputError, import_extra, listed
from foolmeter.core.keys import key_of, module_key
from foolmeter.core.samples import Classes
from foolmeter.targets.classes import numbered
from foolmeter.targets.estimators import regressor_error
from foolmeter.targets.fingerprint import fingerprint
from foolmeter.targets.model import Model, TorchModel
from foolmeter.targets.preprocessing import Preprocessed
from foolmeter.targets.scores import multi_label_error


class _Logits(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x.to(next(self.body.parameters()).dtype).contiguous()).logits


def load_hugging_face(spec: str, device: torch.device) -> Model:
    """Load ``hf:NAME`` or a folder from ``save_pretrained``, reading no pickle and no code."""
    transformers, name = import_extra("transformers", "huggingface"), spec.removeprefix("hf:")
    transformers.logging.disable_progress_bar()
    try:
        body, loaded = transformers.AutoModelForImageClassification.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{name!r} cannot be loaded as an image classifier: {reason}") from error
    if missing := sorted(k for k in loaded["missing_keys"] if "num_batches_tracked" not in k):
        raise InputError(
            f"{name} has no trained classifier head: its checkpoint lacks {listed(missing, 4)}, "
            "which would be random. Give a checkpoint that was fine-tuned for classification."
        )
    return from_hugging_face(spec, body.eval().requires_grad_(False).to(device), processor)


def from_hugging_face(name: str, body: Any, processor: Any = None) -> Model:
    """Wrap a loaded model. A bare one gets the processor saved with it, if that is on this disk."""
    _require_classifier(name, body)
    if processor is None and body.name_or_path:
        with suppress(OSError, ValueError):
            processors = import_extra("transformers", "huggingface").AutoImageProcessor
            processor = processors.from_pretrained(
                body.name_or_path, local_files_only=True, trust_remote_code=False
            )
    labels = numbered(max(body.config.num_labels, 2)).labels
    full = tuple(str(body.config.id2label.get(int(label), label)) for label in labels)
    named = full[0] != "LABEL_0" and body.config.num_labels > 1
    classes = Classes(labels, tuple(one.split(",")[0] for one in full) if named else labels)
    known: dict[str, Any] = {"classes": classes, "aliases": full if named else ()}
    if processor is None:
        return Model.of_module(name, body, **known)
    channels = _channels(body, processor)
    try:
        network = Preprocessed(_Logits(body), partial(_pixel_values, processor), channels)
    except Exception as error:
        raise InputError(
            f"The image processor of {name} raised {type(error).__name__} on a plain image: "
            f"{error} Give a function that prepares the images and calls the model."
        ) from error
    copy, key = network.copy_for(), key_of(module_key(body), body.config.to_json_string())
    key = key_of(key, processor.to_dict(), type(processor).__name__)
    # A model without a key is probed before an audit, which also finds out if it has gradients.
    is_stock = copy is not None and type(processor).__module__.startswith("transformers.")
    return Model(
        name,
        TorchModel(network).to(body.device),
        key=key if is_stock else None,
        source_key="" if is_stock else key_of(key, fingerprint(processor)),
        shape=(channels, None, None),
        resizes_to=network.sides if network.has_fixed_size else None,
        crops=copy is not None and copy.crops,
        **known,
    )


def _require_classifier(name: str, body: Any) -> None:
    kind = type(body)
    if kind.__module__.startswith("transformers.") and "Classification" not in kind.__name__:
        raise InputError(
            f"{name} is a {kind.__name__}, which has no classifier head. Load a fine-tuned "
            "checkpoint with AutoModelForImageClassification."
        )
    problem = getattr(body.config, "problem_type", None)
    if problem == "multi_label_classification" and body.config.num_labels > 1:
        raise multi_label_error(name, f"its problem_type is {problem}")
    if problem == "regression":
        raise regressor_error(name, "its problem_type is regression")


def _channels(body: Any, processor: Any) -> int:
    """Return 1 if the processor must be given grey images, and else 3."""
    timm_shape = getattr(processor, "data_config", {}).get("input_size", (3,))
    grey = getattr(body.config, "num_channels", timm_shape[0]) == 1
    return 1 if grey and not getattr(processor, "do_grayscale", False) else 3


def _pixel_values(processor: Any, images: list[Image.Image]) -> Tensor:
    return processor(images=images, return_tensors="pt")["pixel_values"]
