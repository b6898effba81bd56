"""The numbers in a text, for checking that a model has passed a result on unchanged."""

import re

_FIGURE = re.compile(r"(?:(?<![\w)%])-)?\d+(?:\.\d+|,\d{3}(?!\d))*")


def figures(text: str) -> set[str]:
    """Each number in one spelling, so that 1,200.50 and 1200.5 are the same."""
    found = (figure.replace(",", "") for figure in _FIGURE.findall(text.replace("−", "-")))
    return {figure.rstrip("0").rstrip(".") if figure.count(".") == 1 else figure for figure in found}
