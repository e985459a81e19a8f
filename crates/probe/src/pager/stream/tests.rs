use std::fs::{self, File};

use super::blocks::{SAFE_ALIGNMENT as ALIGNMENT, Slice};
use super::*;

fn below(state: &mut u64, limit: usize) -> usize {
    *state = (state.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
    (*state >> 33) as usize % limit
}

/// A stream of this program's own file, and that file's bytes.
fn stream(block_bytes: usize) -> (Stream, Vec<u8>) {
    let path = std::env::current_exe().unwrap();
    let file = File::open(&path).unwrap();
    let (bytes, alignment) = (block_bytes, direct::alignment(&file));
    let stream = Stream::new(Blocks { bytes, alignment }).unwrap();
    stream.store().add_file(0, &file).unwrap();
    (stream, fs::read(path).unwrap())
}

/// Three workers take the rows, and each row must come once, with the file's bytes.
fn check(stream: &Stream, file: &[u8], tensor: Pieces, experts: &[u32], meanwhile: impl FnOnce()) {
    let (work, taken) = (stream.work(tensor, experts, 5), Mutex::new(Vec::new()));
    let Slice { rows, row_bytes } = tensor.slice;
    let consume = |share: &Share| {
        let first = share.expert as usize * rows + share.rows.start;
        let len = share.rows.len() * row_bytes;
        // SAFETY: a share's rows stay in memory during this call.
        let given = unsafe { std::slice::from_raw_parts(share.address as *const u8, len) };
        let is_right = given == &file[tensor.offset + first * row_bytes..][..len];
        let own = (first..first + share.rows.len()).map(|row| (row, is_right));
        taken.lock().unwrap().extend(own);
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| stream.share_out(&work, consume));
        }
        meanwhile();
    });
    let mut taken = taken.into_inner().unwrap();
    taken.sort_unstable();
    let all = experts.iter().map(|&expert| expert as usize * rows);
    let all = all.flat_map(|first| first..first + rows);
    assert!(taken.into_iter().eq(all.map(|row| (row, true))));
}

#[test]
fn rows_come_right_whatever_is_demanded_guessed_released_or_taken_back() {
    const EXPERTS: u32 = 6;
    for mut seed in 0..12 {
        let mut below = |limit| below(&mut seed, limit);
        let block_bytes = ALIGNMENT * (2 + below(6));
        let (stream, file) = stream(block_bytes);
        let tensors = [(); 3].map(|()| {
            let (rows, row_bytes) = (20 + below(20), block_bytes / 30 + below(3000));
            let offset = below(file.len() - EXPERTS as usize * rows * row_bytes);
            let mut store = stream.store();
            (store.add_tensor((0, offset), Slice { rows, row_bytes }, EXPERTS)).unwrap()
        });
        stream.store().set_capacity(block_bytes as u64);
        for _ in 0..40 {
            let mut some = || {
                let experts = Vec::from_iter((0..EXPERTS).filter(|_| below(2) == 0));
                (tensors[below(3)], experts)
            };
            let pieces = |(tensor, experts): (Pieces, Vec<u32>)| {
                experts.into_iter().flat_map(move |it| tensor.of_expert(it))
            };
            let (needed, [other, guessed, released]) = (some(), [some(), some(), some()]);
            let demanded = if below(4) == 0 { other } else { needed.clone() };
            stream.store().demand(pieces(demanded));
            stream.store().guess(pieces(guessed), below(2) == 0);
            let capacity = (block_bytes * (1 + below(60))) as u64;
            check(&stream, &file, needed.0, &needed.1, || {
                stream.store().release(pieces(released));
                stream.store().set_capacity(capacity);
            });
            while stream.store().is_reading() {
                stream.ask();
            }
            stream.store().set_capacity(capacity);
            assert!(stream.store().held_bytes() <= capacity);
            assert!(stream.store().failure.is_none());
        }
    }
}

#[test]
fn the_end_of_the_file_is_read_and_bytes_past_it_are_a_failure() {
    let (stream, file) = stream(4 * ALIGNMENT);
    stream.store().set_capacity(1 << 20);
    let (rows, row_bytes) = (30, 999);
    let place = (0, file.len() - rows * row_bytes);
    let tensor = stream
        .store()
        .add_tensor(place, Slice { rows, row_bytes }, 2);
    check(&stream, &file, tensor.unwrap(), &[0], || {});
    let work = stream.work(tensor.unwrap(), &[1], 16);
    stream.share_out(&work, |_| panic!("these rows are not in the file"));
    let (file, error) = stream.store().failure.take().unwrap();
    assert_eq!(
        (file, error.kind()),
        (Some(0), io::ErrorKind::UnexpectedEof)
    );
}
