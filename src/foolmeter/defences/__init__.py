"""The defences. Each is a class whose fields are its settings.

Give one to `foolmeter.audit`, or train it first with `foolmeter.harden`:

```python
report = foolmeter.audit(model, data, defence=[BandPass(8, 30), RandomShift(50)])
hardening = foolmeter.harden(model, data, AdversarialTraining(loss="trades"))
```
"""

from foolmeter.defences.base import Defence
from foolmeter.defences.built_in import (
    JPEG,
    AdversarialTraining,
    BandPass,
    ComDefend,
    Denoiser,
    Randomization,
    RandomShift,
)

__all__ = [
    "JPEG",
    "AdversarialTraining",
    "BandPass",
    "ComDefend",
    "Defence",
    "Denoiser",
    "RandomShift",
    "Randomization",
]
