//! Items in the order of their last use.

/// A ring of links through one extra entry, which stands between the newest and the oldest.
/// An item outside the ring links to itself.
pub(super) struct ByRecency {
    links: Vec<Link>,
    end: u32,
}

#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
}

impl Link {
    fn alone(item: u32) -> Self {
        Self {
            older: item,
            newer: item,
        }
    }
}

impl ByRecency {
    pub(super) fn new(items: usize) -> Self {
        let end = items as u32;
        let links = (0..=end).map(Link::alone).collect();
        Self { links, end }
    }

    /// Makes `item` the newest, adding it if need be.
    #[inline]
    pub(super) fn touch(&mut self, item: u32) {
        self.unlink(item);
        let (older, newer) = (self.links[self.end as usize].older, self.end);
        self.links[item as usize] = Link { older, newer };
        self.links[older as usize].newer = item;
        self.links[newer as usize].older = item;
    }

    /// Removes the oldest. Items in use are the newest, so if it is one, all are.
    #[inline]
    pub(super) fn pop(&mut self, in_use: impl Fn(u32) -> bool) -> Option<u32> {
        let oldest = self.links[self.end as usize].newer;
        if oldest == self.end || in_use(oldest) {
            return None;
        }
        self.unlink(oldest);
        self.links[oldest as usize] = Link::alone(oldest);
        Some(oldest)
    }

    #[inline]
    fn unlink(&mut self, item: u32) {
        let Link { older, newer } = self.links[item as usize];
        self.links[older as usize].newer = newer;
        self.links[newer as usize].older = older;
    }
}
