"""The fitted model: a network with one hidden layer, stored as JSON and run in plain Python."""

import json
import math
import os
from collections.abc import Sequence
from functools import cache
from operator import mul
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from chimein.errors import InputError

SHIPPED = Path(__file__).with_name("weights.json")

_Number = Annotated[float, Field(ge=-1e6, le=1e6)]


class Weights(BaseModel):
    """The logit is `output_bias + output · relu(bias + the sum of the present features' rows)`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    credit: str
    output_bias: _Number
    output: tuple[_Number, ...]
    bias: tuple[_Number, ...]
    rows: dict[str, tuple[_Number, ...]] = Field(repr=False)

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if any(len(row) != len(self.output) for row in (self.bias, *self.rows.values())):
            raise ValueError("its rows differ in length")
        return self

    def score(self, features: Sequence[str]) -> tuple[float, list[float]]:
        """The probability of speaking, and the slopes that `effect` needs. Unknown features count for 0."""
        hidden = list(map(sum, zip(self.bias, *filter(None, map(self.rows.get, features)), strict=True)))
        slopes = [weight if unit > 0 else 0.0 for unit, weight in zip(hidden, self.output, strict=True)]
        logit = self.output_bias + sum(map(mul, hidden, slopes, strict=True))
        return (1 + math.tanh(logit / 2)) / 2, slopes

    def effect(self, feature: str, slopes: Sequence[float]) -> float:
        """What one feature added to the logit."""
        return float(sum(map(mul, self.rows.get(feature, ()), slopes, strict=False)))

    def to_json(self) -> str:
        """One line to a feature, so that a refit can be read as a diff."""
        head = [f"{json.dumps(key)}: {json.dumps(value)}," for key, value in self if key != "rows"]
        rows = ",\n".join(
            f" {json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(self.rows.items())
        )
        return "\n".join(["{", *head, '"rows": {', rows, "}}\n"])


def load_weights(path: str | os.PathLike[str]) -> Weights:
    """Read the weights that `chimein fit` wrote."""
    try:
        return Weights.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the weights {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not a weights file from `chimein fit`: it is not UTF-8 text.") from error
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f"{path} is not a weights file from `chimein fit` ({problem}).") from error


@cache
def shipped_weights() -> Weights:
    return load_weights(SHIPPED)
