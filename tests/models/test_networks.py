import pytest
import torch
from torch import nn

from foolmeter import InputError, simulate_eeg
from foolmeter.core.streams import stream
from foolmeter.models import DeepCNN, EEGNet, ShallowCNN
from foolmeter.models.fitting import Schedule, class_weights, fit, predict
from foolmeter.models.layers import HalfDropout
from tests.plain_networks import plain_copy

NETWORKS = [EEGNet, ShallowCNN, DeepCNN]


def unsettled(network_class, channels, times):
    """A network with no zero bias or unit scale that could hide a mistake."""
    torch.manual_seed(0)
    network = network_class(channels, times, 3)
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.2 * torch.randn_like(weight) * (weight.ndim == 1)
    network.dropout = nn.Identity()
    return network


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


@pytest.mark.parametrize("network_class", NETWORKS)
@pytest.mark.parametrize(("channels", "times"), [(22, 256), (5, 131), (1, 82)])
def test_fast_network_computes_what_the_plain_one_does(network_class, channels, times):
    fast = unsettled(network_class, channels, times)
    plain = plain_copy(fast, dropout=0).double()
    fast.double()  # in float32, rounding can decide a tie in max pooling either way
    x = (torch.randn(6, channels, times).cumsum(2) / 6 + 0.3).double().requires_grad_()
    for training in (True, False):
        found = []
        for network in (fast, plain):
            logits = network.train(training)(x)
            gradients = torch.autograd.grad(logits.sin().sum(), [x, *network.parameters()])
            running = [b for name, b in network.named_buffers() if "running" in name]
            found.append((logits, gradients[0], flat(running), flat(gradients[1:]).sort().values))
        for ours, theirs in zip(*found, strict=True):
            assert (ours - theirs).norm() <= 1e-5 * theirs.norm()


@pytest.mark.parametrize("network_class", NETWORKS)
def test_fast_network_trains_to_the_plain_ones_accuracy(network_class):
    data = simulate_eeg("motor" if network_class is ShallowCNN else "ern", 1, 900, 6)
    x, y = torch.from_numpy(data["X"][..., :128] / 10), torch.from_numpy(data["y"])
    torch.manual_seed(0)
    fast = network_class(6, 128, int(y.max()) + 1)
    accuracies = []
    for network in (plain_copy(fast), fast):
        fit(network, (x[:500], y[:500]), Schedule(100, rate=5e-3, anneal=True), stream(0))
        right = predict(network, x[500:]).argmax(1) == y[500:]
        accuracies.append(float((right * class_weights(y[500:])).mean()))
    assert min(accuracies) > 1 / (int(y.max()) + 1) + 0.1
    assert accuracies[0] == pytest.approx(accuracies[1], abs=0.06)


@pytest.mark.parametrize(
    ("size", "weights"), [((32, 256, 2), 1874), ((56, 260, 2), 2258), ((22, 256, 4), 1972)]
)
def test_eegnet_has_the_published_number_of_weights(size, weights):
    assert sum(weight.numel() for weight in EEGNet(*size).parameters()) == weights


@pytest.mark.parametrize("network_class", NETWORKS)
def test_max_norm_holds_for_each_filter_after_training(network_class):
    network = network_class(4, 96, 2)
    with torch.no_grad():
        for weight in network.parameters():
            weight *= 50
    fit(network, (torch.randn(8, 4, 96), torch.arange(8) % 2), Schedule(1), stream(0))
    for weight, most in plain_copy(network).max_norms():
        assert weight.flatten(1).norm(dim=1).tolist() == pytest.approx([most] * len(weight), 1e-4)


def test_dropout_drops_half_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = HalfDropout()(torch.ones(50, 7, 1, 301).contiguous(memory_format=torch.channels_last))
    assert set(dropped.unique().tolist()) == {0, 2}
    assert dropped.mean((0, 2, 3)).tolist() == pytest.approx([1] * 7, abs=0.04)


def test_early_stopping_keeps_the_best_weights():
    torch.manual_seed(0)
    x, y, network = torch.randn(64, 5), torch.arange(64) % 2, nn.Linear(5, 2)
    x[:, 0] += 4 * y - 2
    start = network.weight.detach().clone()
    # The validation labels are the opposite ones, so every step after the first is for the worse.
    done = fit(network, (x, y), Schedule(500, rate=0.01, patience=3), stream(0), (x, 1 - y))
    assert done.steps == 4
    assert (network.weight - start).abs().max().item() == pytest.approx(0.01, rel=0.01)


def test_class_weights_give_each_class_the_same_say():
    y = torch.tensor([0] * 9 + [2])
    assert class_weights(y)[:9].sum() == pytest.approx(float(class_weights(y)[9]))


def test_too_short_an_epoch_is_refused_with_the_least_length():
    with pytest.raises(InputError, match="at least 76 samples, not 64"):
        DeepCNN(4, 64, 2)
