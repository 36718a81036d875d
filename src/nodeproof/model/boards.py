"""NVIDIA's modules that sit on a board with NVLink, as opposed to cards in a slot."""

import re
from typing import NamedTuple


class Module(NamedTuple):
    # A pattern for the model's name.
    name: str
    # The NVLinks that a whole board gives each module.
    nvlinks: int
    # Without a switch, these reach only some of their siblings, and over unequal links.
    is_mesh: bool = False


# Since Hopper, the name of a module no longer says SXM; that of a card says PCIe or NVL.
_CARD = re.compile(r"PCIe|NVL\b", re.I)
_MODULES = (
    Module(r"P100.*SXM", 4, is_mesh=True),
    Module(r"V100.*SXM", 6, is_mesh=True),
    # The export models are sold with the rest of their links turned off.
    Module(r"A800.*SXM|\bH800\b", 8),
    Module(r"A100.*SXM", 12),
    Module(r"\b(?:H100|G?H200|H20|G?B[123]00)\b", 18),
    # Any other is only held against its siblings.
    Module(r"SXM", 0),
)


def module_of(model: str | None) -> Module | None:
    if not model or _CARD.search(model):
        return None
    return next((module for module in _MODULES if re.search(module.name, model)), None)
