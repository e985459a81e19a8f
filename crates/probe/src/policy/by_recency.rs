//! Items in the order of their last use.

/// The entry that stands between the newest and the oldest. An item's own is one above its number.
const END: u32 = 0;

/// A ring of links. An item outside the ring links to itself.
pub(super) struct ByRecency {
    links: Vec<Link>,
}

#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
}

impl Link {
    fn alone(entry: u32) -> Self {
        Self {
            older: entry,
            newer: entry,
        }
    }
}

impl ByRecency {
    pub(super) fn new() -> Self {
        let links = vec![Link::alone(END)];
        Self { links }
    }

    pub(super) fn grow(&mut self, items: usize) {
        let entries = self.links.len() as u32..=items as u32;
        self.links.extend(entries.map(Link::alone));
    }

    /// Makes `item` the newest, adding it if need be.
    #[inline]
    pub(super) fn touch(&mut self, item: u32) {
        self.unlink(item + 1);
        self.link(item + 1, self.links[END as usize].older, END);
    }

    pub(super) fn add_as_oldest(&mut self, item: u32) {
        self.link(item + 1, END, self.links[END as usize].newer);
    }

    #[inline]
    fn link(&mut self, entry: u32, older: u32, newer: u32) {
        self.links[entry as usize] = Link { older, newer };
        self.links[older as usize].newer = entry;
        self.links[newer as usize].older = entry;
    }

    /// Removes the oldest that is not in use.
    #[inline]
    pub(super) fn pop(&mut self, in_use: impl Fn(u32) -> bool) -> Option<u32> {
        let mut oldest = self.links[END as usize].newer;
        while oldest != END && in_use(oldest - 1) {
            oldest = self.links[oldest as usize].newer;
        }
        let item = oldest.checked_sub(1)?;
        self.unlink(oldest);
        self.links[oldest as usize] = Link::alone(oldest);
        Some(item)
    }

    #[inline]
    fn unlink(&mut self, entry: u32) {
        let Link { older, newer } = self.links[entry as usize];
        self.links[older as usize].newer = newer;
        self.links[newer as usize].older = older;
    }
}
