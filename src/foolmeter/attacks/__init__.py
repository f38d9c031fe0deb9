"""The attacks. Each is a class whose fields are its settings.

Call one on a model and inputs to run it alone, or give it to `foolmeter.audit`:

```python
result = Square(queries=1000)(model, x, eps="0.05sd")
report = foolmeter.audit(model, (x, y), attack=[Square(queries=100), "noise"], access="scores")
```
"""

from foolmeter.attacks.base import Attack, Batch
from foolmeter.attacks.generative.attack import GAP, WGAP
from foolmeter.attacks.guided.attack import Guided
from foolmeter.attacks.noise import Noise
from foolmeter.attacks.search.attack import Search
from foolmeter.attacks.search.gfcs import GFCS
from foolmeter.attacks.search.hopskipjump import HopSkipJump
from foolmeter.attacks.search.rays import RayS
from foolmeter.attacks.search.rgf import RGF, PriorRGF
from foolmeter.attacks.search.square import Square
from foolmeter.attacks.search.state import Reply, SearchState
from foolmeter.attacks.substitute.attack import Jacobian, Substitute, Synthesis
from foolmeter.attacks.substitute.universal import Universal
from foolmeter.attacks.transfer import FGSM, Transfer
from foolmeter.attacks.white_box.attack import WhiteBox

__all__ = [
    "FGSM",
    "GAP",
    "GFCS",
    "RGF",
    "WGAP",
    "Attack",
    "Batch",
    "Guided",
    "HopSkipJump",
    "Jacobian",
    "Noise",
    "PriorRGF",
    "RayS",
    "Reply",
    "Search",
    "SearchState",
    "Square",
    "Substitute",
    "Synthesis",
    "Transfer",
    "Universal",
    "WhiteBox",
]
