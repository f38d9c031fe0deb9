"""Reach the inner layers of any torch model, without being told their names."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

LARGEST_BLOCK_SHARE = 0.25


@dataclass(frozen=True)
class Block:
    """A part of a model that runs once and yields feature maps or tokens.

    ``depth`` is the share of the model's arithmetic that is done by the time that it returns, and
    ``shape`` is that of its output for one input.
    """

    name: str
    module: nn.Module
    depth: float
    shape: tuple[int, ...] = ()


class _Reached(BaseException):
    """Ends a forward pass early. It is no `Exception`, so no model can swallow it."""


@contextmanager
def _watching(modules: Sequence[nn.Module], hook: Callable[..., Tensor | None]) -> Iterator[None]:
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(hook))
        yield


def find_blocks(model: nn.Module, x: Tensor) -> list[Block]:
    """List the main blocks in running order, split until none does a quarter of the work."""
    work, finished, costs, shapes, repeated = 0.0, {}, {}, {}, set()

    def note(module: nn.Module, _: Any, output: Any) -> None:
        nonlocal work
        weight = getattr(module, "weight", None)
        if isinstance(output, Tensor) and isinstance(weight, Tensor) and weight.ndim > 1:
            costs[module] = output.numel() * weight[0].numel()
            work += costs[module]
        if module in finished:
            repeated.add(module)
        shapes[module] = tuple(output.shape[1:]) if isinstance(output, Tensor) else ()
        finished[module] = work if len(shapes[module]) > 1 else None

    hookable = [m for m in model.modules() if not isinstance(m, torch.jit.ScriptModule)]
    with torch.no_grad(), _watching(hookable, note):
        model(x[:1])

    def walk(parent: nn.Module, prefix: str) -> Iterator[Block]:
        for name, child in parent.named_children():
            own = sum(costs.get(layer, 0) for layer in child.modules())
            depth = None if child in repeated else finished.get(child)
            if depth is None or (own > LARGEST_BLOCK_SHARE * work and any(child.children())):
                yield from walk(child, f"{prefix}{name}.")
            elif depth > 0:
                yield Block(prefix + name, child, depth / work, shapes[child])

    order = {module: number for number, module in enumerate(finished)}
    return sorted(walk(model, ""), key=lambda block: order[block.module])


def features(model: nn.Module, blocks: Sequence[Block], x: Tensor) -> list[Tensor]:
    """Return the outputs of ``blocks``, given in running order. Later layers are not run."""
    outputs: list[Tensor] = []

    def keep(_: nn.Module, __: Any, output: Tensor) -> None:
        outputs.append(output.clone())  # a later in-place activation would overwrite it
        if len(outputs) == len(blocks):
            raise _Reached

    with _watching([block.module for block in blocks], keep), suppress(_Reached):
        model(x)
    return outputs


def nearest_blocks(blocks: Sequence[Block], depths: Sequence[float]) -> list[Block]:
    """Return the blocks that are nearest to ``depths``, in running order and without repeats."""
    nearest = [min(blocks, key=lambda b: abs(b.depth - depth), default=None) for depth in depths]
    return [block for block in blocks if block in nearest]


def run_with_features(model: nn.Module, block: Block, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the model's output, and that of ``block``, by which it can be differentiated."""
    found: list[Tensor] = []

    def keep(_: nn.Module, __: Any, output: Tensor) -> Tensor:
        found.append(output if output.requires_grad else output.detach().requires_grad_())
        return found[0].clone()  # a later in-place activation would overwrite it

    with _watching([block.module], keep):
        return model(x), found[0]
