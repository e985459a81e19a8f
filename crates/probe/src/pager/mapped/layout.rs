//! Where the items of the cache lie, and which pages no kept item needs.

use std::ops::Range;

use super::Span;

/// A dense tensor, or one expert's slice of a tensor.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) number: u32,
    pub(super) span: Span,
}

/// Items in the order of their files and offsets.
pub(super) struct Layout {
    items: Vec<Item>,
    page_bytes: usize,
}

impl Layout {
    pub(super) fn new(page_bytes: usize) -> Self {
        let items = Vec::new();
        Self { items, page_bytes }
    }

    /// The items must be in order, and no other may lie between them.
    pub(super) fn insert(&mut self, items: Vec<Item>) {
        let place = |item: &Item| (item.span.file, item.span.bytes.start);
        let first = items.first().map(place);
        let at = self.items.partition_point(|it| Some(place(it)) < first);
        self.items.splice(at..at, items);
    }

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
        let first =
            (self.items).partition_point(|it| (it.span.file, it.span.bytes.end) <= (file, start));
        let touching = self.items[first..].iter();
        let touching = touching.take_while(|it| it.span.file == file && it.span.bytes.start < end);
        let mut runs = Vec::new();
        for kept in touching.filter(|item| is_kept(item.number)) {
            runs.push(start..down(kept.span.bytes.start));
            start = up(kept.span.bytes.end);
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
        let mut layout = Layout::new(4);
        for file in [1, 0] {
            let spans = ends.windows(2).map(|ends| Span {
                file,
                bytes: ends[0]..ends[1],
            });
            let numbered = (6 * file as u32..).zip(spans);
            layout.insert(
                numbered
                    .map(|(number, span)| Item { number, span })
                    .collect(),
            );
        }
        let whole = Span {
            file: 1,
            bytes: 0..50,
        };
        let spans = layout.items.iter().map(|item| &item.span).chain([&whole]);
        for kept in (0..1 << layout.items.len()).step_by(7) {
            let is_kept = |number: u32| kept >> number & 1 == 1;
            for Span { file, bytes: span } in spans.clone().cloned() {
                let is_needed = |page: usize| {
                    layout.items.iter().any(|item| {
                        is_kept(item.number)
                            && item.span.file == file
                            && item.span.bytes.clone().any(|byte| byte / 4 == page)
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
