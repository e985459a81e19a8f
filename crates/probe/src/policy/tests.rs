use super::{Cache, Change, HALF_LIFE, Policy};

/// A generator of its own, because this crate has no dependencies.
fn below(state: &mut u64, limit: u64) -> u64 {
    *state = (state.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
    (*state >> 33) % limit
}

fn changes(cache: &mut Cache, items: &[u32]) -> Vec<Change> {
    let mut changes = Vec::new();
    cache.request(items, |change| changes.push(change));
    changes
}

/// Long enough for scores to be rescaled more than once.
#[test]
fn every_policy_evicts_what_a_plain_search_would() {
    const ITEMS: u64 = 24;
    for (policy, mut seed) in Policy::ALL.into_iter().zip(1..) {
        let sizes: Vec<_> = (0..ITEMS).map(|_| 1 + below(&mut seed, 9)).collect();
        let mut cache = Cache::new(policy, &sizes, 50);
        cache.pin([3], 0);
        let mut resident = [false; ITEMS as usize];
        let mut worth = [0.0; ITEMS as usize];
        let mut clock = 0.0;
        for _ in 0..4000 {
            cache.begin_step(1);
            if policy == Policy::Lrfu {
                (worth.iter_mut()).for_each(|worth| *worth *= (-1.0 / HALF_LIFE).exp2());
            }
            let mut pick = || below(&mut seed, ITEMS).min(below(&mut seed, ITEMS)) as u32;
            let request = [pick(), pick(), pick()];
            for item in request.map(|item| item as usize) {
                clock += 1.0;
                worth[item] = match policy {
                    Policy::Lru => clock,
                    _ => worth[item] + 1.0,
                };
            }
            for change in changes(&mut cache, &request) {
                match change {
                    Change::Load(item) => {
                        assert!(request.contains(&item) && !resident[item as usize]);
                        resident[item as usize] = true;
                    }
                    Change::Evict(item) => {
                        let may_go = |&item: &u32| {
                            resident[item as usize] && item != 3 && !request.contains(&item)
                        };
                        let candidates = (0..ITEMS as u32).filter(may_go);
                        let lowest = candidates.map(|item| worth[item as usize]).reduce(f64::min);
                        assert!(may_go(&item));
                        assert!(worth[item as usize] <= lowest.unwrap() * (1.0 + 1e-6));
                        resident[item as usize] = false;
                    }
                }
            }
            let held = (resident.iter().zip(&sizes)).map(|(&held, size)| u64::from(held) * size);
            assert_eq!(cache.resident_bytes, held.sum::<u64>());
            assert!(cache.resident_bytes <= 50);
            assert!(request.iter().all(|&item| cache.is_resident(item)));
        }
    }
}

#[test]
fn a_request_larger_than_the_budget_stays_whole_until_the_next() {
    for policy in Policy::ALL {
        let mut cache = Cache::new(policy, &[4; 4], 4);
        assert_eq!(changes(&mut cache, &[0, 1, 2]), [0, 1, 2].map(Change::Load));
        assert_eq!(cache.resident_bytes, 12);
        changes(&mut cache, &[3]);
        assert_eq!(cache.resident_bytes, 4);
    }
}

#[test]
fn pinning_what_fits_keeps_most_of_a_scan() {
    let mut cache = Cache::new(Policy::Lru, &[1; 10], 8);
    cache.pin(0..10, 1);
    let mut scan = || -> Vec<_> {
        let all = (0..10).flat_map(|item| changes(&mut cache, &[item]));
        all.filter(|change| matches!(change, Change::Load(_)))
            .collect()
    };
    assert_eq!(scan().len(), 10);
    assert_eq!(scan(), [7, 8, 9].map(Change::Load));
}

#[test]
fn room_is_made_around_what_is_foretold_and_a_wrong_guess_stays_only_until_room_is_needed() {
    for policy in Policy::ALL {
        let (mut cache, mut evicted) = (Cache::new(policy, &[1; 3], 3), Vec::new());
        cache.add([1, 1]);
        (0..3).for_each(|item| drop(changes(&mut cache, &[item])));
        cache.make_room(1, &[0], |change| evicted.push(change));
        assert_eq!(evicted, [Change::Evict(1)]);
        [3, 4].into_iter().for_each(|item| cache.admit(item));
        assert!(cache.is_resident(3) && !cache.is_resident(4));
        assert_eq!(
            changes(&mut cache, &[4]),
            [Change::Load(4), Change::Evict(3)]
        );
    }
}
