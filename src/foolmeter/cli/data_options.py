"""Declare the options that say how DATA is read, and add them to commands."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option


def _declared(
    events: Annotated[
        str | None,
        Option(
            metavar="A,B=NAME,...", help="The events to keep, and any new labels.  [default: all]"
        ),
    ] = None,
    window: Annotated[
        str | None,
        Option(
            metavar="START..END", help="Seconds from each event.  [default: its duration, or 0..1]"
        ),
    ] = None,
    filter: Annotated[
        str | None, Option(metavar="LO-HI", help="Band-pass the data, in Hz.")
    ] = None,
    resample: Annotated[float | None, Option(metavar="HZ", help="Resample the data.")] = None,
    pick: Annotated[
        str | None, Option(metavar="A,B,...", help="The channels to keep, in this order.")
    ] = None,
    scaling: Annotated[
        str | None, Option(metavar="V|mV|uV|zscore", help="Convert or standardise the data.")
    ] = None,
    sfreq: Annotated[
        float | None, Option(metavar="HZ", help="The sampling rate of a file that states none.")
    ] = None,
    unit: Annotated[
        str | None,
        Option(metavar="V|mV|uV", help="The true unit of a file that states none, or a wrong one."),
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="FILE.npy", help="One label for each input.")
    ] = None,
    signal: Annotated[
        str | None,
        Option(metavar="NAME", help="The XDF stream or MATLAB variable that holds the EEG."),
    ] = None,
    markers: Annotated[
        str | None,
        Option(metavar="NAME", help="The column, channel, stream or variable of events."),
    ] = None,
    bits: Annotated[
        int | None,
        Option(metavar="N", help="The bits that 16-bit images use.  [default: from their values]"),
    ] = None,
) -> None:
    """Declare the data options. This is never called, and only its signature is used."""


def with_options(
    source: Callable[..., None], *without: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command that takes ``**options`` the parameters of ``source`` as well."""

    def extend(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters
        merged = {name: one for name, one in own.items() if one.kind != one.VAR_KEYWORD}
        merged |= {
            k: v for k, v in inspect.signature(source).parameters.items() if k not in without
        }
        parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in merged.values()]
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {one.name: one.annotation for one in parameters}
        return command

    return extend


with_data_options = with_options(_declared)


def with_data_read(given: dict[str, Any]) -> dict[str, Any]:
    """Return a command's parameters, with DATA read and its options removed."""
    from foolmeter.core import progress
    from foolmeter.data.load import load_data
    from foolmeter.data.preparation import take_preparation

    rest = dict(given)
    how = take_preparation(rest)
    with progress.muted(rest["quiet"]):
        return rest | {"data": load_data(rest["data"], how)}
