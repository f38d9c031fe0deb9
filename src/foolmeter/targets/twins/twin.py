"""The twin of a whole model, in the cheapest precision that is accurate enough."""

import torch
from torch import Tensor, nn

from foolmeter.runtime.devices import from_float64, to_float64
from foolmeter.targets.model import Model
from foolmeter.targets.twins.layers import Layers, Scoring, agree, gradient, run
from foolmeter.targets.twins.onnx_graphs import onnx_twin
from foolmeter.targets.twins.pipelines import estimator_twin
from foolmeter.targets.twins.registry import NoTwinError
from foolmeter.targets.twins.sources import EstimatorSource, OnnxSource

SCORE_TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-2


class Twin(nn.Module):
    """Maps a float32 batch in the data's units to log-probabilities ``(n, classes)``.

    Attributes:
        fronts: What a batch passes through first, in float32, such as a defence.
        layers: The twin of the model behind them, which ends in logits.
        float64: Whether ``layers`` need float64.
    """

    def __init__(self, fronts: Layers, layers: Layers, float64: bool) -> None:
        super().__init__()
        self.fronts, self.layers, self.float64 = fronts, layers, float64
        # An attack on a surrogate's features looks for them among its child modules.
        self.networks = nn.ModuleList(one for one in layers if isinstance(one, nn.Module))

    def forward(self, x: Tensor) -> Tensor:
        given = run(self.fronts, x)
        logits = run(self.layers, to_float64(given) if self.float64 else given)
        return from_float64(logits.log_softmax(1), x)


def build_scoring(model: Model, x: Tensor) -> Scoring:
    """Build the twin of a model that stands behind nothing, for inputs as it is given them."""
    if isinstance(model.source, EstimatorSource):
        return estimator_twin(model.source, to_float64(x).cpu().numpy())
    if isinstance(model.source, OnnxSource):
        return onnx_twin(model.source, model, x)
    raise NoTwinError(
        f"{model.name} can only be queried. Give a torch module, a fitted pipeline or an ONNX file."
    )


def needs_float64(layers: Layers, x: Tensor) -> bool:
    """Say whether float32 would change the logits or their gradient on the batch ``x``."""
    centred: Layers = [*layers, lambda logits: logits - logits.mean(1, keepdim=True)]
    exact = to_float64(x)
    try:
        with torch.no_grad():
            if not agree(run(centred, x).cpu(), run(centred, exact).cpu(), SCORE_TOLERANCE):
                return True
        return not agree(
            gradient(centred, x).cpu(), gradient(centred, exact).cpu(), GRADIENT_TOLERANCE
        )
    except Exception:  # a Cholesky factor may not exist, and a user's twin may insist on float64
        return True
