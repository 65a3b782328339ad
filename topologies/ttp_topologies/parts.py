"""Which nodes hold together. NetworkX has this too, but takes longer to import than a small run takes."""


class Parts:
    """Disjoint sets of names. Each is alone until it is joined."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def __getitem__(self, node: str) -> str:
        """The name that stands for all in its part."""
        parents = self._parents
        while (parent := parents.get(node)) is not None:
            parents[node] = parents.get(parent, parent)
            node = parents[node]
        return node

    def join(self, first: str, *others: str) -> None:
        root = self[first]
        for other in others:
            if (its_root := self[other]) != root:
                self._parents[its_root] = root
