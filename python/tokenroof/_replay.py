"""Eviction policies written in Python."""

from typing import NamedTuple, Protocol, TypedDict

from ._errors import Error


class Item(NamedTuple):
    """A tensor, or one expert's slice of one. -1 stands for no layer or expert."""

    tensor_name: str
    layer_id: int
    expert_id: int
    size_bytes: int


class Policy(Protocol):
    """Chooses which weights leave memory. If it has `begin_step(tokens)`, that is called too."""

    def use(self, item: Item, tokens: int, /) -> None:
        """So many tokens of this step read the item, which is now in memory."""

    def evict(self, needed: frozenset[Item], /) -> Item:
        """Gives an item to drop: one that is in memory, and not among those now `needed`."""


class Replayed(TypedDict):
    """The totals are of all steps, prompts included. The others are for one generated token."""

    policy: str
    ram_bytes: int
    total_misses: int
    total_disk_bytes: int
    misses_per_token: float
    disk_bytes_per_token: float


class Numbered:
    """Stands between a policy and the simulator, which knows items by their numbers."""

    def __init__(self, policy: Policy, items: list[Item]) -> None:
        self.policy, self.items = policy, items
        self.numbers = {item: number for number, item in enumerate(items)}
        self.needed: frozenset[Item] = frozenset()
        self.begin_step = getattr(policy, "begin_step", lambda _: None)

    def request(self, uses: list[tuple[int, int]]) -> None:
        self.needed = frozenset(self.items[number] for number, _ in uses)
        for number, tokens in uses:
            self.policy.use(self.items[number], tokens)

    def victim(self) -> int:
        item = self.policy.evict(self.needed)
        if not isinstance(item, Item) or item not in self.numbers:
            raise Error(f"evict returned {item!r}; return one of the items that use was given")
        return self.numbers[item]

    def wrong_victim(self, number: int) -> Error:
        item = self.items[number]
        if item in self.needed:
            return Error(f"evict returned {item}, which is needed now; pass over those in needed")
        return Error(
            f"evict returned {item}, which is not in memory; forget an item once it is evicted, "
            "and give each replay a new policy object"
        )
