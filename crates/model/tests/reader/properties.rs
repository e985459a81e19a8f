//! Random files: sound ones are read exactly, and damaged ones never panic.

use std::io::{self, Read};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tokenroof_model::{ErrorKind, Model, Value as Found, WarningKind};
use tokenroof_testkit::gguf::{Entry, Gguf, Value};

use crate::try_read;

fn value() -> impl Strategy<Value = Value> {
    const WIDTHS: [(u32, usize); 11] = [
        (0, 1),
        (1, 1),
        (2, 2),
        (3, 2),
        (4, 4),
        (5, 4),
        (6, 4),
        (7, 1),
        (10, 8),
        (11, 8),
        (12, 8),
    ];
    let number = || (select(&WIDTHS), any::<u64>());
    let text = || vec(any::<u8>(), 0..20).prop_map(Value::Text);
    let numbers = (number(), 0..6_usize).prop_map(|(((id, width), bits), count)| {
        Value::Array(id, vec![Value::Number(id, width, bits); count])
    });
    let array = prop_oneof![
        numbers,
        vec(text(), 0..6).prop_map(|items| Value::Array(8, items))
    ];
    prop_oneof![
        number().prop_map(|((id, width), bits)| Value::Number(id, width, bits)),
        text(),
        array.prop_recursive(3, 8, 3, |inner| vec(inner, 0..3)
            .prop_map(|items| Value::Array(9, items))),
    ]
}

fn entry() -> impl Strategy<Value = Entry> {
    // Type id, elements and bytes of a block.
    const TYPES: [(u32, u64, u64); 5] = [
        (0, 1, 4),
        (24, 1, 1),
        (2, 32, 18),
        (14, 256, 210),
        (39, 32, 17),
    ];
    let name = "(blk\\.[0-9]\\.ffn_up_exps\\.(weight|bias|scale)|\\PC{1,12})";
    (name, select(&TYPES), 0..4_u64, vec(1..4_u64, 0..4)).prop_map(
        |(name, (type_id, elements, bytes), blocks, outer)| Entry {
            name: name.into(),
            type_id,
            size: blocks * bytes * outer.iter().product::<u64>(),
            dims: [vec![blocks * elements], outer].concat(),
        },
    )
}

prop_compose! {
    fn file()(
        version in 1..=3_u32,
        big_endian: bool,
        pad_end: bool,
        alignment in proptest::option::of(1..200_u64),
        keys in vec(("[a-z.]{0,9}", value()), 0..6),
        tensors in vec(entry(), 0..6),
    ) -> Gguf {
        let file = Gguf { version, big_endian, pad_end, keys, tensors, ..Gguf::new() };
        alignment.into_iter().fold(file, Gguf::aligned)
    }
}

/// Whether `found` is what was `written`.
fn is_read_back(written: &Value, found: &Found) -> bool {
    match (written, found) {
        (Value::Text(bytes), Found::Text(text)) => *text == String::from_utf8_lossy(bytes),
        (Value::Array(_, written), Found::Array { len, items, .. }) => {
            let mut pairs = written.iter().zip(items);
            [*len as usize, items.len()] == [written.len(); 2]
                && pairs.all(|(written, found)| is_read_back(written, found))
        }
        (&Value::Number(id, _, bits), _) => {
            let whole: i128 = match id {
                0 => (bits as u8).into(),
                1 => (bits as i8).into(),
                2 => (bits as u16).into(),
                3 => (bits as i16).into(),
                4 => (bits as u32).into(),
                5 => (bits as i32).into(),
                11 => (bits as i64).into(),
                _ => bits.into(),
            };
            match (id, found) {
                (6, Found::F32(number)) => number.to_bits() == bits as u32,
                (7, Found::Bool(truth)) => *truth == (bits as u8 != 0),
                (12, Found::F64(number)) => number.to_bits() == bits,
                (..=5 | 10 | 11, &Found::Natural(number)) => whole == number.into(),
                (_, &Found::Negative(number)) => whole < 0 && whole == number.into(),
                _ => false,
            }
        }
        _ => false,
    }
}

/// Hands out a few bytes at a time, as a pipe may.
struct Trickle<'a>(&'a [u8], u64);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(self.1).read(buffer)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_tensor_is_found_where_it_was_written(file in file(), step in 1..20_u64) {
        let (bytes, offsets) = file.build();
        let model = try_read(&bytes).unwrap();
        prop_assert_eq!(model.tensors().len(), offsets.len());
        for ((tensor, entry), offset) in model.tensors().iter().zip(&file.tensors).zip(offsets) {
            prop_assert_eq!((tensor.name.as_bytes(), &tensor.dims), (&entry.name[..], &entry.dims));
            prop_assert_eq!((tensor.offset, tensor.size), (offset, entry.size));
        }
        for warning in model.warnings() {
            use WarningKind::{OldVersion, RepeatedKey, RepeatedTensor, InvalidName};
            let expected = matches!(warning.kind(), OldVersion | RepeatedKey | RepeatedTensor | InvalidName);
            prop_assert!(expected, "{}", warning);
        }
        let piped = Model::from_reader("pipe", Trickle(&bytes, step), None).unwrap();
        prop_assert_eq!(piped.tensors(), model.tensors());
    }

    #[test]
    fn every_key_has_the_value_that_was_written(file in file()) {
        let model = try_read(&file.bytes()).unwrap();
        prop_assert_eq!(model.keys().len(), file.keys.len());
        for (key, (name, value)) in model.keys().iter().zip(&file.keys) {
            prop_assert!(key.name == *name && is_read_back(value, &key.value), "{:?}", key);
        }
    }

    #[test]
    fn any_safetensors_range_is_listed_as_stated_or_refused(
        name in "(h\\.1\\.mlp\\.experts\\.w2|[a-z0-9.]{0,12})",
        dtype in "(F4|U8|BF16|[A-Z]{0,20})",
        shape in vec(prop_oneof![0..5_u64, any::<u64>()], 0..4),
        start in prop_oneof![0..9_u64, any::<u64>()],
        size in prop_oneof![0..33_u64, any::<u64>()],
    ) {
        let end = start.wrapping_add(size);
        let json = format!(r#"{{"{name}":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":[{start},{end}]}}}}"#);
        let bytes = [&(json.len() as u64).to_le_bytes(), json.as_bytes()].concat();
        let fits = start.checked_add(size).and_then(|end| end.checked_add(bytes.len() as u64));
        let found = try_read(&bytes).ok().map(|model| model.tensors()[0].clone());
        prop_assert_eq!(found.as_ref().map(|tensor| tensor.offset + tensor.size), fits);
        if let Some(tensor) = found && let Some(count) = tensor.expert_count() {
            prop_assert_eq!(tensor.expert(count - 1).map(|last| last.offset + last.size), fits);
        }
    }

    #[test]
    fn a_cut_header_is_always_called_truncated(file in file(), cut: Index, len_known: bool) {
        let header = file.header();
        let len = 1 + cut.index(header.len() - 1);
        let outcome = Model::from_reader("cut", &header[..len], len_known.then_some(len as u64));
        prop_assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Truncated);
    }

    #[test]
    fn damage_never_panics_or_overflows(
        file in file(),
        edits in vec((any::<Index>(), 1..9_usize, prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..4),
    ) {
        let (mut bytes, header_len) = (file.bytes(), file.header().len());
        for (at, len, byte) in edits {
            bytes[at.index(header_len)..].iter_mut().take(len).for_each(|old| *old = byte);
        }
        for tensor in try_read(&bytes).iter().flat_map(Model::tensors) {
            let end = tensor.offset.checked_add(tensor.size);
            prop_assert!(end.is_some());
            if let Some(count) = tensor.expert_count() {
                prop_assert_eq!(tensor.expert(count - 1).map(|last| last.offset + last.size), end);
            }
        }
    }
}
