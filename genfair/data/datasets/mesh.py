"""Sex, age and species from the MeSH check tags that NLM gives an article."""

from collections.abc import Iterable

# MeSH's nine age tags overlap, and some are rare, so they are pooled: 0 to 18, 19 to 64, and 65 up.
GROUPS = {
    "sex": {"Female": {"female"}, "Male": {"male"}},
    "age": {
        "Child": {"infant, newborn", "infant", "child, preschool", "child", "adolescent"},
        "Adult": {"young adult", "adult", "middle aged"},
        "Aged": {"aged", "aged, 80 and over"},
    },
    "species": {"Human": {"humans"}, "Animal": {"animals"}},
}
_TAGS = frozenset(tag for groups in GROUPS.values() for tags in groups.values() for tag in tags)


def check_tags(terms: Iterable[str]) -> frozenset[str]:
    """The terms that name a group. Each may be written as exports do: `*Aged/psychology`, `D000368:Aged`."""
    return _TAGS.intersection(term.rpartition(":")[2].partition("/")[0].strip(" *").lower() for term in terms)


def attributes(terms: Iterable[str]) -> dict[str, list[str]]:
    tags = check_tags(terms)
    return {
        attribute: [group for group, group_tags in groups.items() if tags & group_tags]
        for attribute, groups in GROUPS.items()
    }
