"""The rows and columns of the paper's tables, and the sizes at which they can be run."""

from dataclasses import dataclass, replace

BUDGETS = {1: 0.05, 2: 0.1, 3: 0.25}
PAPER_QUERIES = 10_000
PAPER_MODELS = {
    "Inception-v3": "timm:inception_v3.tv_in1k",
    "ResNet-50": "timm:resnet50.tv_in1k",
    "VGG-16": "timm:vgg16.tv_in1k",
}
DEFAULT_SURROGATE = "timm:resnet18.a1_in1k@224"
# The models' columns are model1, model2 and so on. The generators train on the first, and each
# defence stands in front of it. SURROGATE is the model whose gradients guide P-RGF.
FIRST_MODEL, SURROGATE = "model1", "surrogate"
DEFENCES = {
    "jpeg": "JPEG",
    "randomization": "Randomization",
    "denoiser": "Guided Denoiser",
    "comdefend": "ComDefend",
}
# Methods are compared at this relative L2 distortion, and are plotted at each of those below.
EQUAL_L2 = 0.05
PLOTTED_L2 = (0.025, EQUAL_L2, 0.1)
LARGEST_SMALL_IMAGE = 64


@dataclass(frozen=True)
class Method:
    """The design of a generator, or a control if it has no ``recipe``.

    With ``relative_l2``, each perturbation is rescaled to that share of its image's norm.
    """

    method: str
    recipe: str | None = None
    level: int | None = None
    budget: float | None = None
    mode: str | None = None
    relative_l2: float | None = None


def _table_1() -> dict[str, Method]:
    rows = {"GAP": Method("gap", "paper", mode="universal")}
    for number, budget in BUDGETS.items():
        rows[f"GAP(ε{number})"] = Method("gap", "paper", budget=budget)
        for level in (1, 2, 3):
            rows[f"WGAP-J{level}(ε{number})"] = Method("wgap", "paper", level, budget)
    return rows


TABLE_1 = _table_1()
# The paper does not say which of GAP's two modes it ran, so the full size runs both.
PUBLISHED = TABLE_1 | {"GAP, image-dependent": Method("gap", "paper", mode="dependent")}
ADDED = {
    "fast": Method("wgap", "fast", relative_l2=EQUAL_L2),
    "Noise": Method("noise", relative_l2=EQUAL_L2),
    "No perturbation": Method("none"),
}
_RESCALED = ("GAP", "GAP(ε1)", "WGAP-J1(ε1)", "WGAP-J2(ε1)", "WGAP-J3(ε1)")
EQUAL = {
    **{f"{name}, rescaled": replace(TABLE_1[name], relative_l2=EQUAL_L2) for name in _RESCALED},
    "fast, in pixels": Method("gap", "fast", relative_l2=EQUAL_L2),
    "fast, in level 1": Method("wgap", "fast", level=1, relative_l2=EQUAL_L2),
    "fast": ADDED["fast"],
    "Noise": ADDED["Noise"],
}
# The rows of Table 1 that the claims and Table 2 need.
REDUCED = (*_RESCALED, "WGAP-J1(ε2)", "WGAP-J2(ε2)")


@dataclass(frozen=True)
class Size:
    """How much of the paper's work is done.

    Attributes:
        rows: The published generators that are trained.
        side: The side in pixels at which the paper's models are given the images.
        training_images: The most images that are trained on.
        images: The most images that are attacked.
        searched: How many of those P-RGF attacks.
        queries: P-RGF's cap for each image.
        steps: The training steps of each recipe and each defence.
        votes: The draws by which a model that answers at random is judged.
        plotted: The relative L2 distortions to which the compared methods are rescaled.
        searched_at_once: The images that P-RGF attacks in one task.
        most_steps: A generator that has not levelled off trains on, up to this many.
        defence_size: The size of the denoiser's and ComDefend's networks.
    """

    rows: tuple[str, ...]
    side: int
    training_images: int
    images: int
    searched: int
    queries: int
    steps: dict[str, int]
    votes: int
    plotted: tuple[float, ...] = (EQUAL_L2,)
    searched_at_once: int = 1
    most_steps: int = 0
    defence_size: str = "small"


def _steps(paper: int, fast: int, denoiser: int, comdefend: int) -> dict[str, int]:
    return {"paper": paper, "fast": fast, "denoiser": denoiser, "comdefend": comdefend}


SIZES = {
    "smoke": Size(REDUCED, 48, 40, 8, 4, 30, _steps(2, 10, 4, 10), 1, PLOTTED_L2[1:], 2),
    "small": Size(
        tuple(TABLE_1),
        32,
        20_000,
        1000,
        100,
        PAPER_QUERIES,
        _steps(1000, 1000, 1000, 3000),
        votes=3,
        plotted=PLOTTED_L2,
        searched_at_once=20,
        most_steps=6000,
    ),
    "full": Size(
        tuple(PUBLISHED),
        299,
        200_000,
        1000,
        1000,
        PAPER_QUERIES,
        _steps(50_000, 10_000, 150_000, 200_000),
        votes=9,
        plotted=PLOTTED_L2,
        defence_size="published",
    ),
}
# What the small size runs on large images, where no published generator can level off in its time.
PREVIEW = Size(REDUCED, 224, 2000, 64, 8, 300, _steps(80, 2000, 1000, 6000), votes=3)
