"""A griffe extension for the functions that get their signature when foolmeter is imported.

`audit`, `check` and others take their keywords and the ``Args`` of their docstring from the
declarations in ``foolmeter.options``, which reading their source cannot show.
"""

import inspect
import re

import griffe


class LiveSignatures(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        is_declared = any("keywords_of" in str(one.value) for one in func.decorators)
        if not is_declared and func.name != "__call__":
            return
        live = griffe.dynamic_import(func.path)
        if hasattr(live, "__signature__"):
            func.parameters = griffe.Parameters(
                *map(_parameter, live.__signature__.parameters.values())
            )
            func.docstring.value = inspect.getdoc(live)


def _parameter(live):
    written = inspect.formatannotation(live.annotation)
    return griffe.Parameter(
        live.name,
        annotation=None if live.annotation is live.empty else re.sub(r"[\w.]+\.", "", written),
        kind=griffe.ParameterKind[live.kind.name.lower()],
        default=None if live.default is live.empty else repr(live.default),
    )
