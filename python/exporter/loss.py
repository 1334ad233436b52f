"""Measures what quantizing costs, by running the eager model before and after its weights are rounded."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

PROSE = (
    "The village had one bakery, and it opened before dawn. By six o'clock a line of people stood at the door, most "
    "of them on their way to the early train. The baker knew what each of them wanted, and had it wrapped before "
    "they asked. When she fell ill one winter, her son came back from the city to keep the ovens going. He had "
    "studied engineering, and at first he weighed everything twice. Bread, he learned, is made of flour, water, salt "
    "and yeast, but it also depends on the weather. On a cold morning the dough needs more time to rise, and on a "
    "damp one it needs less water. After three months his mother returned to work, and he did not go back to the "
    "city. They repaired the roof, bought a second oven, and began to deliver to the school across the river."
)


@contextlib.contextmanager
def in_results(
    report: Callable[[str], None], method: str, call: Callable[[], Any], given: str = "made-up input"
) -> Iterator[None]:
    """Reports the result that changed most."""

    def results() -> dict[str, Tensor]:
        leaves = pytree.tree_leaves_with_path(call())
        return {
            pytree.keystr(path): each.nan_to_num(0, 0, 0)
            for path, each in leaves
            if torch.is_tensor(each) and each.is_floating_point()
        }

    before = results()
    yield
    errors = {path: float((each - before[path]).norm() / before[path].norm()) for path, each in results().items()}
    if errors:
        worst = max(errors, key=errors.__getitem__)
        report(f"On {given}, {method}'s result{worst} is {errors[worst]:.1%} of its size from the original's.")


@contextlib.contextmanager
def in_next_tokens(report: Callable[[str], None], model: Any, ids: list[int]) -> Iterator[None]:
    text = torch.tensor([ids])

    def scores() -> tuple[Tensor, float]:
        logits = model(input_ids=text).logits[0].float()
        return logits.argmax(-1), float(torch.nn.functional.cross_entropy(logits[:-1], text[0, 1:]).exp())

    tokens, perplexity = scores()
    yield
    new_tokens, new_perplexity = scores()
    same = (new_tokens == tokens).float().mean()
    report(
        f"On {len(ids)} tokens of English, the likeliest next token is the original's for {same:.0%}, "
        f"and the perplexity goes from {perplexity:.1f} to {new_perplexity:.1f}."
    )
