"""SQL text as a tree, with just enough meaning attached for the shrinker to edit it blindly."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace


# Nodes are compared by identity: one that appears twice, as a group key does, is edited in both places.
@dataclass(frozen=True, eq=False)
class Node:
    template: str
    """Has `{0}`, `{1}`... for the children. In a list, it is the separator instead."""
    children: tuple["Node", ...] = ()
    is_list: bool = False
    role: str | None = None
    """A descendant with the same role may take this node's place."""
    tag: object = None
    """All the nodes that have one tag may be dropped together."""
    may_fail: bool = False
    """Some data makes this an error, such as an overflow."""

    def __str__(self) -> str:
        parts = [str(child) for child in self.children]
        if self.is_list:
            return self.template.join(filter(None, parts))
        return self.template.format(*parts) if parts else self.template

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def replacing(self, edits: dict["Node", "Node"]) -> "Node":
        """A copy with the edits made. `edits` gains each copied node, so that shared nodes stay shared."""
        if self not in edits:
            children = tuple(child.replacing(edits) for child in self.children)
            edits[self] = self if children == self.children else replace(self, children=children)
        return edits[self]


NOTHING = Node("")


def sql(template: str, *children: Node, role: str | None = None) -> Node:
    return Node(template, children, role=role)


def optional(template: str, *children: Node, tag: object = None) -> Node:
    return Node(template, children, tag=tag or object())


def listed(items: Iterable[Node], separator: str = ", ") -> Node:
    return Node(separator, tuple(items), is_list=True)
