"""With a model: the user's own variants of its inputs."""

from pathlib import Path
from typing import NamedTuple, Self

from genfair.data import names
from genfair.data.columns import checked_texts, refuse_footer
from genfair.data.images import image_paths
from genfair.data.tables import Source, Table, read_table
from genfair.errors import InputError
from genfair.robustness.variants import Variants


class Rewrites(NamedTuple):
    """`changes` has, for each row, the fields of a case that it replaces. An empty cell replaces nothing."""

    variants: Variants
    changes: list[dict[str, object]]

    @classmethod
    def read(
        cls, source: Source, reads: frozenset[str], titles: dict[str, str], image_root: str | None
    ) -> Self:
        """`titles` has the names that the user gave to columns, which are tried before the usual ones."""
        table = read_table(source, ["id", titles["variant"]])
        refuse_footer(table)

        def find(name: str, *usual: str) -> str | None:
            return next(filter(table.find, (titles.get(name, name), name, *usual)), None)

        columns: dict[str, list[object]] = {}
        if "source" in reads and (title := find("source")):
            columns["source"] = [text if text.strip() else "" for text in checked_texts(table, title)]
        if "images" in reads and (title := find("images", *names.IMAGES)):
            beside = Path(source).expanduser().parent if isinstance(source, str | Path) else Path()
            paths = image_paths(table, table.require(title), Path(image_root or beside).expanduser())
            columns["images"] = list(map(tuple, paths))
        inputs = " or ".join(f"'{name}'" for name in ("source", "images") if name in reads)
        if not columns:
            raise InputError(f"{table.name} has no column {inputs}. Give each variant its input there.")
        for row, cells in enumerate(zip(*columns.values(), strict=True)):
            if not any(cells):
                raise InputError(f"{table.where(row)}: {inputs} is empty. Fill it in, or remove the row.")
        if title := find("reference", *names.REFERENCE):
            columns["reference"] = [text.strip() for text in checked_texts(table, title)]
        changes = [{name: own[row] for name, own in columns.items() if own[row]} for row in range(len(table))]
        return cls(Variants.of(table, [find("id") or "id"], titles["variant"]), changes)

    @property
    def with_images(self) -> Table:
        """The rows that bring images, with their paths."""
        rows = [row for row, own in enumerate(self.changes) if "images" in own]
        return self.variants.table.take(rows).with_columns(
            {"images": [self.changes[row]["images"] for row in rows]}
        )
