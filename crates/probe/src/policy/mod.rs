//! Which weights stay in memory. `tokenroof run` and the simulator behind `tokenroof plan` both
//! decide with this code.

mod by_recency;
mod by_score;

use by_recency::ByRecency;
use by_score::ByScore;

/// The tokens after which a use counts half, under [`Policy::Lrfu`].
const HALF_LIFE: f64 = 16.0;

/// Which item leaves when room is needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// The one unused for longest. Layers run in a cycle, so with little room that is the one
    /// needed next.
    Lru,
    /// The one used least often. Counts outlive eviction.
    Lfu,
    /// The same, but a use counts for less as tokens pass, so it follows a change of subject.
    #[default]
    Lrfu,
}

impl Policy {
    pub const ALL: [Self; 3] = [Self::Lru, Self::Lfu, Self::Lrfu];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|policy| policy.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Lru => "lru",
            Self::Lfu => "lfu",
            Self::Lrfu => "lrfu",
        }
    }
}

/// What a request asks the owner of the memory to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Load(u32),
    Evict(u32),
}

#[derive(Clone, Copy, Default)]
struct Item {
    bytes: u64,
    /// The number of the last request that named it.
    request: u64,
    resident: bool,
    pinned: bool,
}

enum Order {
    Recency(ByRecency),
    Score(ByScore),
}

/// Numbered items within a budget of bytes. A use takes amortised O(log n) time, or O(1) under
/// LRU.
pub struct Cache {
    items: Vec<Item>,
    order: Order,
    budget: u64,
    resident_bytes: u64,
    pinned_bytes: u64,
    /// What pinning has left to the other items, at the least.
    spare: u64,
    requests: u64,
    loaded: Vec<u32>,
}

impl Cache {
    /// Items are numbered by their place in `sizes`. None is resident at first.
    pub fn new(policy: Policy, sizes: &[u64], budget: u64) -> Self {
        let mut cache = Self {
            items: Vec::new(),
            order: match policy {
                Policy::Lru => Order::Recency(ByRecency::new()),
                Policy::Lfu => Order::Score(ByScore::new(None)),
                Policy::Lrfu => Order::Score(ByScore::new(Some(HALF_LIFE))),
            },
            budget,
            resident_bytes: 0,
            pinned_bytes: 0,
            spare: 0,
            requests: 0,
            loaded: Vec::new(),
        };
        cache.add(sizes.iter().copied());
        cache
    }

    /// More items, numbered after the others.
    pub fn add(&mut self, sizes: impl IntoIterator<Item = u64>) {
        self.items.extend(sizes.into_iter().map(|bytes| Item {
            bytes,
            ..Item::default()
        }));
        match &mut self.order {
            Order::Recency(order) => order.grow(self.items.len()),
            Order::Score(order) => order.grow(self.items.len()),
        }
    }

    /// Goes through `items` in order, and exempts from eviction each one that still leaves `spare`
    /// bytes of the budget to the rest. `spare` should hold the largest request of one token.
    /// A pinned item is loaded by its first use, and an item already loaded is not pinned.
    pub fn pin(&mut self, items: impl IntoIterator<Item = u32>, spare: u64) {
        let room = self.budget.saturating_sub(spare);
        self.spare = self.spare.max(spare.min(self.budget));
        for number in items {
            let item = &mut self.items[number as usize];
            if !item.pinned && !item.resident && self.pinned_bytes + item.bytes <= room {
                item.pinned = true;
                self.pinned_bytes += item.bytes;
            }
        }
    }

    /// Pins `dense`, then `hot`, around room for the `expert_bytes` that a token takes in one layer.
    /// If some dense items must stream through, there is room for the largest of them too.
    pub fn pin_dense(&mut self, dense: &[u32], hot: &[u32], expert_bytes: u64) {
        let sizes = dense.iter().map(|&item| self.items[item as usize].bytes);
        let kept = expert_bytes.saturating_add(self.pinned_bytes);
        let spare = match sizes.clone().fold(kept, u64::saturating_add) <= self.budget {
            true => expert_bytes,
            false => sizes.fold(expert_bytes, u64::max),
        };
        self.pin(dense.iter().chain(hot).copied(), spare);
    }

    /// Call once before each step's requests.
    pub fn begin_step(&mut self, tokens: u32) {
        if let Order::Score(order) = &mut self.order {
            order.begin_step(tokens);
        }
    }

    /// Makes `items` resident together, as the experts that one router chose must be. Name an item
    /// once for each token that uses it. All loads are reported before the first eviction.
    ///
    /// No item of the request is evicted, so one that is too large exceeds the budget until the
    /// next.
    pub fn request(&mut self, items: &[u32], change: impl FnMut(Change)) {
        self.request_counted(items.iter().map(|&item| (item, 1)), change);
    }

    /// The same, with each item beside the number of tokens that use it.
    #[inline]
    pub fn request_counted(
        &mut self,
        items: impl IntoIterator<Item = (u32, u32)>,
        mut change: impl FnMut(Change),
    ) {
        self.requests += 1;
        for (number, tokens) in items {
            let item = &mut self.items[number as usize];
            item.request = self.requests;
            match &mut self.order {
                _ if item.pinned => {}
                Order::Recency(order) => order.touch(number),
                Order::Score(order) => {
                    order.touch(number, tokens);
                    if !item.resident {
                        self.loaded.push(number);
                    }
                }
            }
            if !item.resident {
                item.resident = true;
                self.resident_bytes += item.bytes;
                change(Change::Load(number));
            }
        }
        self.evict_down_to(self.budget, change);
    }

    /// Evicts now what a request for `bytes` more would, but none of `spared` or of the last request.
    pub fn make_room(&mut self, bytes: u64, spared: &[u32], change: impl FnMut(Change)) {
        for &number in spared {
            self.items[number as usize].request = self.requests;
        }
        self.evict_down_to(self.budget.saturating_sub(bytes), change);
    }

    /// Takes in an item that was loaded for a wrong guess, if there is room. It counts as unused.
    pub fn admit(&mut self, number: u32) {
        let item = &mut self.items[number as usize];
        if !item.resident && self.resident_bytes + item.bytes <= self.budget {
            item.resident = true;
            self.resident_bytes += item.bytes;
            match &mut self.order {
                Order::Recency(order) => order.add_as_oldest(number),
                Order::Score(order) => order.insert(number),
            }
        }
    }

    /// It does not fall below what the pinned items and their spare room need.
    pub fn set_budget(&mut self, bytes: u64, change: impl FnMut(Change)) {
        self.budget = bytes.max(self.budget.min(self.pinned_bytes + self.spare));
        self.evict_down_to(self.budget, change);
    }

    #[inline]
    fn evict_down_to(&mut self, bytes: u64, mut change: impl FnMut(Change)) {
        while self.resident_bytes > bytes {
            let in_use = |number: u32| self.items[number as usize].request == self.requests;
            let victim = match &mut self.order {
                Order::Recency(order) => order.pop(in_use),
                Order::Score(order) => order.pop(in_use, &mut self.loaded),
            };
            let Some(number) = victim else { break };
            let item = &mut self.items[number as usize];
            item.resident = false;
            self.resident_bytes -= item.bytes;
            change(Change::Evict(number));
        }
        if let Order::Score(order) = &mut self.order {
            self.loaded
                .drain(..)
                .for_each(|number| order.insert(number));
        }
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    pub fn unpinned_budget(&self) -> u64 {
        self.budget - self.pinned_bytes
    }

    pub fn bytes(&self, item: u32) -> u64 {
        self.items[item as usize].bytes
    }

    pub fn is_pinned(&self, item: u32) -> bool {
        self.items[item as usize].pinned
    }

    pub fn is_resident(&self, item: u32) -> bool {
        self.items[item as usize].resident
    }
}

#[cfg(test)]
mod tests;
