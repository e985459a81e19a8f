//! Counts that grow as steps come.

/// Sums stop at the largest number, which only a forged trace reaches.
pub(crate) fn grow(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

/// Lengthens `list` as far as `index` needs.
pub(crate) fn entry<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}

/// `None` if there is nothing to divide by.
pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
