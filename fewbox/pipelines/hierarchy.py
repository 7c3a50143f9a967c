"""Reading a class hierarchy from a table of parent,child."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from fewbox_common.diagnostics import Diagnostics, escape_unprintable
from fewbox_common.errors import UserError
from fewbox_common.formats.sources import read_file
from fewbox_common.formats.table import Table, parse_table
from fewbox_common.formats.values import parse_class_name

WORDNET = "wordnet"
PARENT, CHILD = ("parent", "parents"), ("child", "children")


def read_hierarchy(path: Path, classes: Sequence[str], diagnostics: Diagnostics) -> list[list[int]]:
    """Return every [ancestor, descendant] among `classes`. Other names may link them."""
    parents: dict[str, set[str]] = defaultdict(set)
    folded = {name.casefold(): name for name in classes}

    def normalize_name(cell: str) -> str:
        name = parse_class_name(cell)
        return name if name in classes else folded.get(name.casefold(), name.casefold())

    try:
        for parent, child in _read_links(path):
            parents[normalize_name(child)].add(normalize_name(parent))
        ancestors: dict[str, set[str]] = {}
        for name in TopologicalSorter(parents).static_order():
            ancestors[name] = parents[name].union(*map(ancestors.__getitem__, parents[name]))
    except CycleError as error:
        cycle = escape_unprintable(" > ".join(error.args[1]))
        raise UserError(f"{path}: a class is its own ancestor: {cycle}.") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error
    if unknown := sorted(ancestors.keys() - {*classes}):
        listed = ", ".join(unknown[:20])
        diagnostics.add_warning(f"Names in {path} that are no class, and only link some: {listed}")
    indices = {name: position for position, name in enumerate(classes)}
    return sorted(
        [indices[ancestor], indices[name]]
        for name in classes
        for ancestor in ancestors.get(name, ())
        if ancestor in indices
    )


def _read_links(path: Path) -> list[tuple[str, str]]:
    def has_columns(table: Table) -> bool:
        return None not in (table.find_column(*PARENT), table.find_column(*CHILD))

    if not path.is_file():
        raise ValueError(f"no such file. --hierarchy takes `{WORDNET}` or a table.")
    table = parse_table(read_file(path).decode("utf-8-sig"), has_columns)
    if table is None:
        raise ValueError("a hierarchy is a table with the header parent,child and a pair to a row.")
    parent, child = table.find_column(*PARENT) or 0, table.find_column(*CHILD) or 0
    for line, row in table.rows:
        if any(row[len(table.header) :]):
            raise ValueError(f"line {line} has more cells than the header. Give one pair to a row.")
    return [(row[parent], row[child]) for _, row in table.rows if row[parent] and row[child]]
