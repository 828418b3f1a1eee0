"""The tree in which a checklist, a table and a JSON object are all held."""

from dataclasses import dataclass, field

# Deeper items count as this deep, so that no text can exhaust the stack.
DEEPEST = 20


@dataclass(slots=True)
class Item:
    """A field has a key and a value, a heading has a key and children, and plain text has only a value."""

    key: str = ""
    value: str = ""
    children: list["Item"] = field(default_factory=list)
    is_listed: bool = False  # A bullet or a JSON member, whose end is certain.
    shape: str = ""  # "row" of a table or JSON "object": the children are about one thing, in any order.

    @property
    def text(self) -> str:
        return f"{self.key}: {self.value}" if self.key and self.value else self.key or self.value
