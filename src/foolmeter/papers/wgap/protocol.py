"""The rows and columns of the paper's tables, and our three sizes of them."""

from dataclasses import dataclass, replace

BUDGETS = {1: 0.05, 2: 0.1, 3: 0.25}
EQUAL_L2 = 0.05
PAPER_QUERIES = 10_000
MODELS = {
    "inception": ("Inception-v3", "timm:inception_v3.tv_in1k"),
    "resnet": ("ResNet-50", "timm:resnet50.tv_in1k"),
    "vgg": ("VGG-16", "timm:vgg16.tv_in1k"),
}
# Each stands in front of Inception-v3.
DEFENCES = {
    "jpeg": "JPEG",
    "randomization": "Randomization",
    "denoiser": "Guided Denoiser",
    "comdefend": "ComDefend",
}
COLUMNS = (*MODELS, *DEFENCES)
SEARCHED = COLUMNS[:-1]
EQUAL_COLUMNS = (*MODELS, "jpeg")
STAND_IN_SURROGATE = "timm:resnet18.a1_in1k@224"


@dataclass(frozen=True)
class Method:
    """A generator's design, or with no ``recipe`` a control. ``equal`` scales it to `EQUAL_L2`."""

    method: str
    recipe: str | None = None
    level: int | None = None
    budget: float | None = None
    mode: str | None = None
    equal: bool = False


def _published() -> dict[str, Method]:
    rows = {
        "GAP": Method("gap", "paper", mode="universal"),
        "GAP, image-dependent": Method("gap", "paper", mode="dependent"),
    }
    for number, budget in BUDGETS.items():
        rows[f"GAP(ε{number})"] = Method("gap", "paper", budget=budget)
        for level in (1, 2, 3):
            rows[f"WGAP-J{level}(ε{number})"] = Method("wgap", "paper", level, budget)
    return rows


PUBLISHED = _published()
ADDED = {
    "fast": Method("wgap", "fast", equal=True),
    "Noise": Method("noise", equal=True),
    "No perturbation": Method("none"),
}
EQUAL = {
    **{
        f"{name}, rescaled": replace(PUBLISHED[name], equal=True)
        for name in ("GAP", "GAP(ε1)", "WGAP-J1(ε1)")
    },
    "fast, in pixels": Method("gap", "fast", equal=True),
    "fast, in level 1": Method("wgap", "fast", level=1, equal=True),
    "fast": ADDED["fast"],
    "Noise": ADDED["Noise"],
}
REDUCED = (
    "GAP",
    "GAP(ε1)",
    "WGAP-J1(ε1)",
    "WGAP-J2(ε1)",
    "WGAP-J3(ε1)",
    "WGAP-J1(ε2)",
    "WGAP-J2(ε2)",
)


@dataclass(frozen=True)
class Size:
    """``steps`` has the training of each recipe and defence. ``searched`` images undergo P-RGF.

    Without ``pretrained`` models, small CNNs stand in. Randomization is judged by ``votes`` draws.
    """

    rows: tuple[str, ...]
    side: int
    training_images: int
    images: int
    searched: int
    queries: int
    steps: dict[str, int]
    votes: int
    pretrained: bool = True
    defence_size: str = "small"


def _steps(paper: int, fast: int, denoiser: int, comdefend: int) -> dict[str, int]:
    return {"paper": paper, "fast": fast, "denoiser": denoiser, "comdefend": comdefend}


SIZES = {
    "smoke": Size(REDUCED, 48, 40, 8, 3, 30, _steps(2, 10, 4, 10), 1, pretrained=False),
    "small": Size(REDUCED, 224, 2000, 64, 8, 300, _steps(80, 2000, 1000, 6000), 3),
    "full": Size(
        tuple(PUBLISHED),
        299,
        200_000,
        1000,
        1000,
        PAPER_QUERIES,
        _steps(50_000, 10_000, 150_000, 200_000),
        9,
        defence_size="published",
    ),
}
