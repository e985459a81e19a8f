//! Where the items of the cache lie, and which pages no kept item needs.

use std::ops::Range;

/// A dense tensor, or one expert's slice of a tensor.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) file: usize,
    pub(super) bytes: Range<usize>,
}

impl Item {
    pub(super) fn size(&self) -> u64 {
        self.bytes.len() as u64
    }
}

/// Items in the order of their files and offsets.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) items: Vec<Item>,
    pub(super) page_bytes: usize,
}

impl Layout {
    /// The runs of pages that touch `span` and hold no byte of a kept item. Items are not aligned to
    /// pages, so one shares its first and last with its neighbours.
    pub(super) fn unneeded(
        &self,
        file: usize,
        span: Range<usize>,
        is_kept: impl Fn(u32) -> bool,
    ) -> Vec<Range<usize>> {
        let down = |offset: usize| offset - offset % self.page_bytes;
        let up = |offset: usize| offset.next_multiple_of(self.page_bytes);
        let (mut start, end) = (down(span.start), up(span.end));
        let first = self
            .items
            .partition_point(|item| (item.file, item.bytes.end) <= (file, start));
        let touching = (first as u32..).zip(&self.items[first..]);
        let touching = touching.take_while(|(_, item)| item.file == file && item.bytes.start < end);
        let mut runs = Vec::new();
        for (_, kept) in touching.filter(|&(number, _)| is_kept(number)) {
            runs.push(start..down(kept.bytes.start));
            start = up(kept.bytes.end);
        }
        runs.push(start..end);
        runs.retain(|run| !run.is_empty());
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_released_exactly_if_no_kept_item_has_a_byte_in_it() {
        let ends = [3, 5, 6, 16, 17, 30, 41];
        let items = [0, 1].into_iter().flat_map(|file| {
            ends.windows(2).map(move |ends| Item {
                file,
                bytes: ends[0]..ends[1],
            })
        });
        let layout = Layout {
            items: items.collect(),
            page_bytes: 4,
        };
        for kept in (0..1 << layout.items.len()).step_by(7) {
            let is_kept = |number: u32| kept >> number & 1 == 1;
            for Item { file, bytes: span } in layout.items.iter().cloned().chain([Item {
                file: 1,
                bytes: 0..50,
            }]) {
                let is_needed = |page: usize| {
                    (0..).zip(&layout.items).any(|(number, item)| {
                        is_kept(number)
                            && item.file == file
                            && item.bytes.clone().any(|byte| byte / 4 == page)
                    })
                };
                let expected =
                    (span.start / 4..span.end.div_ceil(4)).filter(|&page| !is_needed(page));
                let runs = layout.unneeded(file, span, is_kept).into_iter();
                assert!(runs.flat_map(|run| run.start / 4..run.end / 4).eq(expected));
            }
        }
    }
}
