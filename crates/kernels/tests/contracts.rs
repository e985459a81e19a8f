//! What the kernels promise beyond their mathematics. The benchmark crate checks that, on random
//! shapes, against its references.

use tokenroof_kernels::{
    Cpu, Dispatch, Error, ExpertRows, Heads, Isa, KvCache, Layout, PackedQkv, PagedKv,
    QuantizedRows, Queries, Rope, Routing, bf16,
};

fn cpus() -> impl Iterator<Item = Cpu> {
    Isa::supported()
        .into_iter()
        .map(|isa| Cpu::with_threads(3).unwrap().with_isa(isa).unwrap())
}

fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    outcome.unwrap_err().to_string()
}

#[test]
fn the_int8_product_is_exact_at_the_extremes() {
    const DEPTH: usize = 131_071;
    for cpu in cpus() {
        let weights: Vec<i8> = [-128, 127].repeat(DEPTH);
        let packed = cpu.pack_weights(&weights, &[1.0; 2], DEPTH, 2).unwrap();
        let src = [vec![-128; DEPTH], vec![127; DEPTH]].concat();
        let mut dst = [0.0_f32; 4];
        cpu.moe_quant_group_gemm(
            &src,
            &[1.0; 2],
            &packed,
            &ExpertRows::new(&[2], &[0]),
            &mut dst,
        )
        .unwrap();
        assert_eq!(
            dst,
            [128 * 128, -128 * 127, -128 * 127, 127 * 127]
                .map(|product| (product * DEPTH as i32) as f32)
        );
        assert!(
            refusal(cpu.pack_weights(&vec![0; DEPTH + 1], &[1.0], DEPTH + 1, 1)).contains("131071")
        );
    }
}

#[test]
fn topk_descends_with_nan_first_and_the_lowest_index_among_equals() {
    let mut row = vec![-1.0_f32; 1000];
    for (place, value) in [
        (900, 5.0),
        (3, 5.0),
        (640, -f32::NAN),
        (77, -0.0),
        (78, 0.0),
        (999, f32::INFINITY),
    ] {
        row[place] = value;
    }
    for cpu in cpus() {
        let (mut values, mut indices) = ([0.0; 8], [0; 8]);
        cpu.topk(&row, &mut values, &mut indices, 1000, 8).unwrap();
        assert_eq!(indices, [640, 999, 3, 900, 77, 78, 0, 1]);
    }
}

#[test]
fn duplicates_are_taken_in_source_order() {
    // A table far larger than the index takes another path.
    for (cpu, rows) in cpus().flat_map(|cpu| [(Cpu::new().unwrap(), 4000), (cpu, 4)]) {
        let (src, index) = ([256.0, 7.0, 1.0, 1.0].map(bf16::from_f32), [2, 0, 2, 2]);
        let mut dst = vec![bf16::ZERO; rows];
        cpu.index_add(&src, &index, &mut dst, 1).unwrap();
        assert_eq!(dst[2].to_f32(), 256.0, "the other order gives 258");
        cpu.scatter(&[src[0], src[1], src[2], bf16::PI], &index, &mut dst, 1)
            .unwrap();
        assert_eq!(dst[..4], [src[1], bf16::ZERO, bf16::PI, bf16::ZERO]);
    }
}

#[test]
fn large_outputs_are_right_at_every_alignment() {
    let src: Vec<bf16> = (0..400_000)
        .map(|at| bf16::from_f32((at % 97) as f32 / 8.0))
        .collect();
    let index: Vec<i64> = (0..400).rev().collect();
    for cpu in cpus() {
        let mut cosines = vec![bf16::ZERO; 97];
        cpu.cos(&src[..97], &mut cosines).unwrap();
        for offset in [0, 1, 8, 16, 24] {
            let mut memory = vec![bf16::NAN; src.len() + 32];
            let dst = &mut memory[offset..][..src.len()];
            cpu.cos(&src, dst).unwrap();
            assert!(dst.iter().eq(cosines.iter().cycle().take(src.len())));
            cpu.gather(&src, &index, dst, 1000).unwrap();
            assert!(dst.chunks(1000).eq(src.chunks(1000).rev()));
            assert_eq!(memory.iter().filter(|value| value.is_nan()).count(), 32);
        }
    }
}

#[test]
fn sequences_of_unequal_length_go_to_their_own_slots_and_positions() {
    let values: Vec<f32> = (0..9).map(|at| at as f32).collect();
    let qkv = PackedQkv::new(&values, 1, 1, 1, &[2, 0, 1], &[1, 0, 0]).unwrap();
    for cpu in cpus() {
        let (mut keys, mut values) = ([-1; 9], [-1; 9]);
        let mut cache = KvCache::new(&mut keys, &mut values, 3, &[2, 1, 0]);
        cpu.store_kv_cache_int8(&qkv, &[2.5], &[-20.0], &mut cache)
            .unwrap();
        assert_eq!(keys, [18, -1, -1, -1, -1, -1, -1, 2, 10]);
        assert_eq!(values, [-127, -1, -1, -1, -1, -1, -1, -40, -100]);
    }
}

#[test]
fn quantised_rows_cope_with_zero_tiny_and_infinite_values() {
    let hidden = [0.0, 0.0, 1e-38, -0.25e-38, f32::INFINITY, 1.0, 1.0, -0.25];
    let routing = Routing::new(&[5, 5, 5, 5], &[1.0, 1.0, 1.0, -127.0], 1, 5..6);
    for cpu in cpus() {
        let (mut values, mut scales, mut sources) = ([9; 10], [9.0; 5], [9; 5]);
        let (mut count, mut start) = ([9], [9]);
        let mut dst = QuantizedRows::new(&mut values, &mut scales);
        let mut dispatch = Dispatch::new(&mut sources, &mut count, &mut start);
        assert_eq!(
            cpu.moe_scatter_dynamic_quant(&hidden, &[1.0; 2], &routing, &mut dst, &mut dispatch, 2),
            Ok(4)
        );
        assert_eq!(values, [0, 0, 127, -32, 0, 0, -127, 32, 9, 9]);
        assert_eq!(scales, [0.0, 1e-38 / 127.0, f32::INFINITY, 1.0, 9.0]);
        assert_eq!((sources, count, start), ([0, 1, 2, 3, 9], [4], [0]));
    }
}

#[test]
fn no_rows_is_no_error() {
    let cpu = Cpu::new().unwrap();
    assert_eq!(cpu.exp::<f32>(&[], &mut []), Ok(()));
    assert_eq!(cpu.softmax::<f32>(&[], &mut [], usize::MAX), Ok(()));
    assert_eq!(cpu.gather::<f32>(&[], &[], &mut [], 8), Ok(()));
    assert_eq!(cpu.index_add::<f32>(&[], &[], &mut [], 8), Ok(()));
    assert_eq!(cpu.topk::<f32>(&[], &mut [], &mut [], 8, 2), Ok(()));
    assert_eq!(
        cpu.head_rms_norm(&[], &[1.0_f32], &mut [], &Heads::new(1, 1, 0..1), 0.0),
        Ok(())
    );
}

#[test]
fn arguments_that_would_make_threads_overlap_or_overrun_are_refused() {
    let (cpu, src, mut dst) = (Cpu::new().unwrap(), [1.0_f32; 12], [0.0_f32; 12]);
    assert!(refusal(Cpu::with_threads(0)).contains("threads"));
    assert_eq!(
        refusal(cpu.cos(&src, &mut dst[1..])),
        "`dst` has 11 elements, but the shape needs 12"
    );
    assert!(refusal(cpu.softmax(&src, &mut dst, 5)).contains("`src` has 12"));
    assert!(refusal(cpu.softmax(&src, &mut dst, 0)).contains("at least one"));
    for row in [-1, 2, i64::MIN, i64::MAX] {
        assert!(refusal(cpu.scatter(&src, &[0, row], &mut dst, 6)).contains("rows that exist"));
        assert!(refusal(cpu.gather(&src, &[0, row], &mut dst, 6)).contains("rows that exist"));
    }
    assert!(refusal(cpu.topk(&src, &mut dst, &mut [0; 12], 3, 4)).contains("`k`"));
    assert!(
        refusal(cpu.head_rms_norm(&src, &[1.0; 4], &mut dst, &Heads::new(2, 2, 1..3), 0.0))
            .contains("heads")
    );

    let qkv = PackedQkv::new(&src, 1, 1, 2, &[1, 1], &[0, 1]).unwrap();
    assert!(
        refusal(cpu.rotary_embedding(&qkv, &Rope::new(&[1.0], &[0.0], 0, 2), &mut dst))
            .contains("every position")
    );
    let (keys, values) = dst[..8].split_at_mut(4);
    assert!(
        refusal(cpu.store_kv_cache(&qkv, &mut KvCache::new(keys, values, 2, &[0, 0])))
            .contains("differ")
    );
    assert!(
        refusal(cpu.store_kv_cache(&qkv, &mut KvCache::new(keys, values, 2, &[0, 1])))
            .contains("exist")
    );
    assert!(
        refusal(cpu.store_kv_cache(&qkv, &mut KvCache::new(keys, values, 1, &[0, 1])))
            .contains("room")
    );

    let (mut values, mut scales) = ([0; 6], [0.0; 3]);
    for (count, start) in [
        ([2, 2], [0, 1]),
        ([2, 2], [0, 2]),
        ([1, -1], [0, 1]),
        ([1, 1], [-1, 0]),
    ] {
        let mut rows = QuantizedRows::new(&mut values, &mut scales);
        assert!(
            cpu.moe_swiglu_dynamic_quant(
                &src,
                &[1.0; 4],
                &ExpertRows::new(&count, &start),
                &mut rows,
                2
            )
            .is_err()
        );
    }
    assert_eq!((dst, values), ([0.0; 12], [0; 6]));
}

#[test]
fn a_router_orders_logits_that_differ_only_in_their_last_bit() {
    let mut logits = vec![1.0_f32; 70];
    (logits[69], logits[40]) = (1.0_f32.next_up(), 3.0);
    for cpu in cpus() {
        let (mut places, mut weights) = ([0; 4], [0.0; 4]);
        cpu.softmax_topk(&logits, &mut places, &mut weights, 70, 4)
            .unwrap();
        assert_eq!(places, [40, 69, 0, 1]);
        assert!((weights[0] - 1.0 / (1.0 + 3.0 * (-2.0_f32).exp())).abs() < 1e-6);
    }
}

#[test]
fn an_extreme_is_found_at_its_first_place() {
    let mut row = [bf16::ONE; 2000];
    for place in [1201, 1202, 1900] {
        row[place] = bf16::ZERO;
    }
    for cpu in cpus() {
        let (mut value, mut index) = ([bf16::NAN], [-1]);
        cpu.reduce_min(&row, &mut value, &mut index, 2000).unwrap();
        assert_eq!((value, index), ([bf16::ZERO], [1201]));
    }
}

#[test]
fn layer_norm_keeps_a_small_variance_beside_a_large_mean() {
    let row = [9_999.0_f32, 10_001.0].repeat(500);
    for cpu in cpus() {
        let mut dst = vec![0.0; 1000];
        cpu.layer_norm(&row, &[1.0; 1000], &[0.0; 1000], &mut dst, 0.0)
            .unwrap();
        assert_eq!(dst, [-1.0, 1.0].repeat(500));
    }
}

#[test]
fn attention_takes_sequences_of_unequal_length_and_huge_scores() {
    // The second sequence's last key takes all the weight from a query that may see it.
    let (keys, values) = (
        [0.0, 0.0, 0.0, 0.0, 0.0, 500.0],
        [7.0, 9.0, 9.0, 1.0, 3.0, 8.0],
    );
    let queries = Queries::new(&[1.0_f32; 3], 1, 1, &[1, 2], &[0, 1]);
    for cpu in cpus() {
        let mut dst = [0.0; 3];
        let cache = |pages| PagedKv::new(&keys, &values, 1, 3, pages);
        cpu.attention(&queries, &cache(&[0, 1]), &mut dst).unwrap();
        assert_eq!(dst, [7.0, 2.0, 8.0]);
        for pages in [&[0, 2][..], &[0, -1], &[0], &[]] {
            assert!(refusal(cpu.attention(&queries, &cache(pages), &mut dst)).contains("`pages`"));
        }
    }
}

#[test]
fn transformer_kernels_take_empty_batches_and_refuse_shapes_that_do_not_fit() {
    let (cpu, ones) = (Cpu::new().unwrap(), [1.0_f32; 6]);
    cpu.matmul::<f32, f32>(&[], &ones, Layout::RowMajor, &mut [], 3)
        .unwrap();
    cpu.rms_norm(&[], &ones, &mut [], 0.0).unwrap();
    cpu.swiglu::<f32>(&[], &mut [], 3).unwrap();
    cpu.reduce_sum::<f32>(&[], &mut [], 3).unwrap();
    cpu.moe_gather::<f32>(&[], &[], &[], &mut [], 3).unwrap();
    cpu.softmax_topk(&[], &mut [], &mut [], 3, 2).unwrap();
    assert!(
        refusal(cpu.matmul(&ones, &ones, Layout::Transposed, &mut [0.0_f32; 5], 3))
            .contains("`dst`")
    );
    assert!(refusal(cpu.rms_norm(&ones, &ones[..4], &mut [0.0; 6], 0.0)).contains("`src`"));
    assert!(
        refusal(cpu.moe_gather(&ones, &[1], &[1.0], &mut [0.0; 6], 6)).contains("rows that exist")
    );
}
