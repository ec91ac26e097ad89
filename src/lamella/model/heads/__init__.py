"""The kinds of target. The first head that suits a request takes it."""

from lamella.model.heads.binary import Binary
from lamella.model.heads.counts import Counts
from lamella.model.heads.head import Head, Request
from lamella.model.heads.multiclass import Multiclass
from lamella.model.heads.multilabel import Multilabel
from lamella.model.heads.regression import Regression

__all__ = ["HEADS", "Head", "Request", "head_for"]

HEADS: list[type[Head]] = [Multilabel, Binary, Multiclass, Counts, Regression]


def head_for(request: Request) -> Head:
    for kind in HEADS:
        suits = kind.classifies == request.classifies and request.loss in (None, *kind.losses)
        if suits and (head := kind.of(request)) is not None:
            return head
    known = dict.fromkeys(name for kind in HEADS if kind.classifies == request.classifies for name in kind.losses)
    whose = "A classifier's" if request.classifies else "A regressor's"
    raise ValueError(f"{whose} loss must be one of {', '.join(map(repr, known))}; got {request.loss!r}.")
