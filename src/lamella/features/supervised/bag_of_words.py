"""What a text says, as a few features. Only hashes of its tokens are kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.features.plain_texts import plain_texts
from lamella.features.supervised import projection
from lamella.features.supervised.lookup import CellsOf, CrossFit, Disclosure, Features, Lookup
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.tokens import Hashes, tokens
from lamella.hints import Integers, Reals
from lamella.table.cells import Text

if TYPE_CHECKING:
    from scipy import sparse

_BLOCK = 2**19  # characters that are tokenised at once
_MOST_TOKENS = 2**17
_SHORT = 150  # characters; a shorter text has too few words, so pieces of them are added
_COMPONENTS = 16
_ENOUGH_ROWS = 1000  # With fewer, the components are turned down, since a network would learn rows by heart from them.
_BUCKETS = 256

Counted = tuple[Hashes, NDArray[np.int32], NDArray[np.intp]]  # Each token of each text once: hash, text and count.


def _counted(texts: Sequence[str], pieces: bool) -> Iterator[Counted]:
    ends = np.cumsum([len(text) + 2 for text in texts])
    start = 0
    while start < len(texts):
        stop = int(np.searchsorted(ends, ends[start] + _BLOCK))
        hashes, owners = tokens(texts[start:stop], pieces)
        # They come sorted by hash, which makes the search for them quick.
        pairs, counts = np.unique(hashes.astype(np.uint64) << 32 | owners.astype(np.uint64), return_counts=True)
        yield (pairs >> 32).astype(np.uint32), pairs.astype(np.int32) + start, counts
        start = stop


def _vocabulary(texts: Sequence[str], pieces: bool) -> tuple[Hashes, NDArray[np.float32]]:
    """The sorted hashes of the commonest tokens that two texts hold, and their inverse document frequencies."""
    seen = [hashes for hashes, _, _ in _counted(texts, pieces)]
    hashes, counts = np.unique(np.concatenate([np.zeros(0, np.uint32), *seen]), return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_TOKENS, (counts > 1).sum())])
    return hashes[kept], (1 + np.log((1 + len(texts)) / (1 + counts[kept]))).astype(np.float32)


def _unit_rows(entries: Sequence[tuple[Integers, Integers, Reals]], shape: tuple[int, int]) -> "sparse.csr_matrix":
    """A sparse matrix from (rows, columns, values). Each row gets the length 1."""
    from scipy.sparse import csr_array

    rows, columns, values = map(np.concatenate, zip(*entries, (np.zeros(0, np.int32),) * 3, strict=True))
    lengths = np.sqrt(np.bincount(rows, values * values, shape[0]))
    return csr_array(((values / lengths[rows]).astype(np.float32), (rows, columns.astype(np.int32))), shape)


@dataclass(frozen=True)
class BagOfWords(Lookup):
    """A text's TF-IDF vector, times a table. That gives a ridge score for each output, and then the main components."""

    kind = "bag of words"
    STORED: ClassVar = {
        "position": schema.WHOLE,
        "pieces": schema.FLAG,
        "hashes": schema.ARRAY,
        "idf": schema.ARRAY,
        "vectors": schema.ARRAY,
        "mixes": schema.FLAG,
        "tidies": schema.FLAG,
    }

    position: int
    pieces: bool
    hashes: Hashes  # sorted
    idf: NDArray[np.float32]
    vectors: NDArray[np.float32]  # (tokens, features)
    mixes: bool = True  # as for `Outcomes.reduced`
    tidies: bool = True  # as for `plain_texts`

    def __post_init__(self) -> None:
        if not len(self.hashes) == len(self.idf) == len(self.vectors):
            raise ValueError("a text's tables differ in length")

    @classmethod
    def fit(cls, position: int, text: Text, outcomes: Outcomes) -> Self | None:
        """None if no token is in two different texts."""
        text = plain_texts(text, tidies=True)
        pieces = bool(np.mean([len(value) for value in text.values] or 0) < _SHORT)
        hashes, idf = _vocabulary(text.values, pieces)
        if not len(hashes):
            return None
        bag = cls(position, pieces, hashes, idf, np.zeros((len(hashes), 0), np.float32))
        matrix = bag._matrix(text.values)
        scores = projection.ridge_weights(matrix, text.codes, outcomes.reduced(projection.MOST_SCORES))
        components = projection.components(matrix, _COMPONENTS) * np.float32(min(len(text) / _ENOUGH_ROWS, 1))
        return replace(bag, vectors=np.hstack([scores, components]))

    @property
    def _scores(self) -> int:
        """How many of the features are ridge scores."""
        return self.vectors.shape[1] - _COMPONENTS

    def updated(self, cells_of: CellsOf, outcomes: Outcomes, earlier_rows: int) -> Self:
        """New tokens get scores. The components stay as they are, since the networks know them."""
        if len(outcomes.weight) < earlier_rows / 2:
            return self
        text = plain_texts(cells_of(self.position), self.tidies)
        found, idf = _vocabulary(text.values, self.pieces)
        hashes, firsts = np.unique(np.concatenate([self.hashes, found]), return_index=True)
        vectors = np.pad(self.vectors, [(0, len(found)), (0, 0)])[firsts]
        bag = replace(self, hashes=hashes, idf=np.concatenate([self.idf, idf])[firsts], vectors=vectors)
        outcomes = outcomes.reduced(self._scores, self.mixes)
        old = vectors[:, : self._scores]
        old[...] = projection.updated_weights(old, bag._matrix(text.values), text.codes, outcomes, earlier_rows)
        return bag

    def disclosures(self, features: Features) -> Iterator[Disclosure]:
        """With more tokens than texts, a regression can give back each training text's target."""

        def forget(bag: BagOfWords) -> BagOfWords:
            return replace(bag, vectors=bag.vectors * (np.arange(bag.vectors.shape[1]) >= self._scores))

        yield Disclosure(np.ones(len(features), bool), np.arange(self._scores), forget)

    def _matrix(self, texts: Sequence[str]) -> "sparse.csr_matrix":
        """(texts + 1, tokens). The last row is empty, and a gap's code of −1 picks it."""
        entries = []
        for hashes, owners, counts in _counted(texts, self.pieces):
            places = np.searchsorted(self.hashes, hashes) % len(self.hashes)
            known = self.hashes[places] == hashes
            places = places[known]
            entries.append((owners[known], places, (1 + np.log(counts[known], dtype=np.float32)) * self.idf[places]))
        return _unit_rows(entries, (len(texts) + 1, len(self.hashes)))

    @property
    def positions(self) -> list[int]:
        return [self.position] * self.vectors.shape[1]

    def parse(self, cells_of: CellsOf) -> Features:
        text = plain_texts(cells_of(self.position), self.tidies)
        return (self._matrix(text.values) @ self.vectors)[text.codes]

    def cross_fit(self, cells_of: CellsOf, outcomes: Outcomes) -> CrossFit:
        """One set of scores serves all the members. No network can tell another row's target from one such number."""
        text = plain_texts(cells_of(self.position), self.tidies)
        matrix = self._matrix(text.values)
        features = (matrix @ self.vectors)[text.codes]
        if self.vectors[:, : self._scores].any() and not outcomes.is_a_small_batch:
            outcomes = outcomes.reduced(self._scores, self.mixes)
            features[:, : self._scores] = projection.cross_fitted_scores(matrix, text.codes, outcomes)
        return lambda usable: features

    def as_unseen(self, parsed: np.ndarray, cross_fitted: Features) -> np.ndarray:
        return np.asarray(cross_fitted * self.vectors.any(axis=0))  # Its scores may have been dropped since.


@dataclass(frozen=True)
class HashedWords(Lookup):
    """Each token adds to one of a few features, which its hash picks. It needs no target, and no list of tokens."""

    kind = "hashed words"
    STORED: ClassVar = {"position": schema.WHOLE, "tidies": schema.FLAG}

    position: int
    tidies: bool = True

    @property
    def positions(self) -> list[int]:
        return [self.position] * _BUCKETS

    def parse(self, cells_of: CellsOf) -> Features:
        text = plain_texts(cells_of(self.position), self.tidies)
        entries = [
            (owners, hashes >> 24, np.where(hashes & 1, 1, -1) * (1 + np.log(counts)))
            for hashes, owners, counts in _counted(text.values, pieces=False)
        ]
        return 4 * _unit_rows(entries, (len(text.values) + 1, _BUCKETS)).toarray()[text.codes]
