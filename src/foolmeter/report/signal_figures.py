"""Draw an epoch before and after an attack, and mean wavelet spectrograms."""

import numpy as np
from matplotlib.figure import Figure

from foolmeter.evaluation.results import (
    Described,
)
from foolmeter.report.drawing import ALERT, INK, Picture, embedded
from foolmeter.report.wording import amount, outcome, readable_unit

CHANNELS_SHOWN = 10


def _channel_name(results: Described, number: int) -> str:
    names = results.data.ch_names
    return str(names[number]) if names else f"channel {number}"


def _time_axis(results: Described, length: int) -> tuple[np.ndarray, str]:
    rate = results.data.sfreq
    return np.arange(length) / (rate or 1), "Time (s)" if rate else "Sample"


def overlay(results: Described, attack: str, exhibit: dict[str, np.ndarray]) -> Picture:
    clean, attacked = exhibit["clean"][0], exhibit["adversarial"][0]
    shown = np.sort(np.argsort(~(attacked != clean).any(1), kind="stable")[:CHANNELS_SHOWN])
    centre = clean[shown].mean(1, keepdims=True)
    gap = float(f"{4 * (clean[shown] - centre).std():.1g}") or 1.0
    offsets = -gap * np.arange(len(shown))[:, None]
    times, label = _time_axis(results, clean.shape[1])
    figure = Figure((9.2, 1.4 + 0.32 * len(shown)))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    first = left.plot(times, (clean[shown] - centre + offsets).T, color=INK, linewidth=1.2)
    second = left.plot(times, (attacked[shown] - centre + offsets).T, color=ALERT, linewidth=0.6)
    peak = np.abs(attacked - clean).max()
    zoom = float(f"{0.3 * gap / peak:.1g}") if peak else 1.0
    right.plot(times, (zoom * (attacked - clean)[shown] + offsets).T, color=ALERT, linewidth=0.6)
    left.set_yticks(offsets[:, 0], [_channel_name(results, number) for number in shown])
    left.legend(
        [first[0], second[0]],
        ["original", "adversarial"],
        ncols=2,
        loc="lower center",
        bbox_to_anchor=(0.5, 0.98),
    )
    right.set_title(f"perturbation, ×{zoom:g}")
    for axes in (left, right):
        axes.set(xlabel=label)
        axes.margins(x=0)
    caption = (
        f"Epoch {exhibit['index'][0]} under {attack}: {outcome(results, exhibit, 0)}. "
        f"Traces are {amount(gap, results)} apart."
    )
    return Picture("An epoch before and after the attack", caption, embedded(figure), wide=True)


def spectrograms(results: Described, attack: str, exhibit: dict[str, np.ndarray]) -> Picture | None:
    if "spectrograms" not in exhibit:
        return None
    maps, rate = exhibit["spectrograms"], results.data.sfreq
    factor, unit = readable_unit(results)
    maps = factor * maps
    times, label = _time_axis(results, maps.shape[-1])
    frequencies = exhibit["cycles_per_sample"] * (rate or 1)
    figure = Figure((9.2, 2.7))
    panels = figure.subplots(1, 3, sharey=True)
    titles = "originals", "successful adversarial epochs", "their perturbations"
    meshes, extent = [], (times[0], times[-1], *np.log(frequencies[[0, -1]]))
    for number, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        top = maps[:2].max() if number < 2 else maps[2].max()
        look = {"origin": "lower", "aspect": "auto", "interpolation": "bilinear", "extent": extent}
        meshes.append(axes.imshow(maps[number], vmin=0, vmax=top, **look))
        axes.set(title=title, xlabel=label)
    ticks = [
        float(f"{tick:.1g}")
        for tick in np.geomspace(1.3 * frequencies[0], 0.8 * frequencies[-1], 5)
    ]
    panels[0].set_yticks(np.log(ticks), [f"{tick:g}" for tick in ticks])
    panels[0].set_ylabel("Frequency (Hz)" if rate else "Cycles per sample")
    for axes, mesh in zip(panels[1:], meshes[1:], strict=True):
        figure.colorbar(mesh, ax=axes, label=unit)
    caption = (
        f"Mean Morlet amplitude at {_channel_name(results, int(exhibit['channel']))}, under "
        f"{attack}. The perturbations have their own colour scale."
    )
    return Picture("Wavelet spectrograms", caption, embedded(figure), wide=True)
