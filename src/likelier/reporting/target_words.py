"""How the report speaks of what is predicted, in the user's own units."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import is_classifier

from likelier.arrays import Array
from likelier.decision.transforms import Transform
from likelier.reporting.sample import Sample
from likelier.reporting.scorecard import rarer_class, transform_of
from likelier.reporting.wording import amount, percent, quoted


@dataclass(frozen=True, eq=False)
class TargetWords:
    name: str
    """Quoted, as all that follows is."""
    modelled: str
    """The same, unless a formula transforms it."""
    classes: list[str]
    event: str
    """Of two classes, the rarer."""
    per: str
    """What a rate is per, as the end of a phrase."""
    is_share: bool
    is_relative: bool
    """Whether columns multiply the prediction, so that a ratio describes an effect best."""
    transform: Transform | None

    @classmethod
    def of(cls, sample: Sample) -> Self:
        model, roles, transform = sample.model, sample.roles, transform_of(sample.model)
        name = quoted(transform.expression.columns[0] if transform else sample.target_name)
        if is_classifier(model):
            classes = [quoted(label) for label in model.classes_.tolist()]
            event = classes[rarer_class(sample)] if len(classes) == 2 else ""
            return cls(name, name, classes, event, "", True, False, None)
        link, per = getattr(model, "link_", None), ""
        if "exposure" in roles:
            per = f" per unit of {quoted(model.schema_.title('exposure'))}"
        elif "offset" in roles and link == "log":
            per = " per unit of exposure"
        elif "trials" in roles:
            per = f" out of {quoted(model.schema_.title('trials'))}"
        labels = getattr(getattr(model, "schema_", None), "classes", None)
        is_logged = transform is not None and sample.target_name.startswith(("log(", "np.log("))
        is_relative = is_logged or link == "log" or "exposure" in roles
        event = quoted(labels[1]) if labels else ""
        is_share, modelled = bool(labels) or "trials" in roles, quoted(sample.target_name)
        return cls(name, modelled, [], event, per, is_share, is_relative, transform)

    @property
    def measure(self) -> str:
        """What a group of rows has some amount of."""
        if self.event:
            return f"the share where {self.name} is {self.event}"
        if self.classes:
            return "the share predicted right"
        if self.is_share:
            return f"the share of {self.name}{self.per}"
        return f"the {'typical' if self.transform else 'average'} {self.name}{self.per}"

    def in_units(self, modelled: Array) -> Array:
        return self.transform.undo(modelled) if self.transform else modelled

    def text(self, modelled: float) -> str:
        value = float(self.in_units(np.asarray(modelled, dtype=float)))
        return percent(value) if self.is_share else amount(value)
