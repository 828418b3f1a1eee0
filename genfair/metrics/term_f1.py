"""F1 of lists of terms, such as codes or keywords, written as "fever; rash"."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from genfair.metrics.metric import Metric, Statistics, Texts


def _spellings(text: str) -> dict[str, str]:
    """Each term as it is compared, and as it is written."""
    written = (" ".join(term.split()) for term in text.split(";"))
    return {term.casefold(): term for term in written if term}


def _f1(found: frozenset[str], stated: frozenset[str]) -> float:
    return 2 * len(found & stated) / (len(found) + len(stated)) if found or stated else 1.0


def _statistics(texts: Texts, names: Sequence[str]) -> Statistics:
    # A consensus scores each text against dozens of others, so each is split once.
    terms = {text: frozenset(_spellings(text)) for text in {*texts.predictions, *texts.references}}
    pairs = zip(texts.predictions, texts.references, strict=True)
    return {
        "term_f1": np.array([_f1(terms[prediction], terms[reference]) for prediction, reference in pairs])
    }


def _commonest_terms(samples: Sequence[str]) -> list[str]:
    """The commonest term, the two commonest, and so on. Of independent terms, one such set is the best."""
    sets = list(map(_spellings, samples))
    counts = Counter(term for terms in sets for term in terms)
    written = {term: spelling for terms in reversed(sets) for term, spelling in terms.items()}
    commonest = [term for term, _ in counts.most_common(2 * max(map(len, sets)))]
    # Terms stand where the samples put them, since a reader, or ROUGE-L, may care for their order.
    places: dict[str, float] = defaultdict(float)
    for terms in sets:
        for place, term in enumerate(terms):
            places[term] += (place + 0.5) / len(terms) / counts[term]
    blends = (sorted(commonest[: size + 1], key=places.__getitem__) for size in range(len(commonest)))
    return ["; ".join(written[term] for term in blend) for blend in blends]


_DESCRIPTION = "The F1 of an output's set of terms against its reference's, both split at semicolons."
METRICS = [Metric("term_f1", "Term F1", _DESCRIPTION, _statistics, blend=_commonest_terms)]
