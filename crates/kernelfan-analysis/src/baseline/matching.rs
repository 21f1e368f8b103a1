//! Finds the row of a baseline that each function of a build had before its name changed.

use std::collections::{BTreeMap, BTreeSet};

use super::names::{self, Signature};

/// Names a row. The order of the fields is the order of the file's rows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowKey {
    pub kernel: String,
    pub function: String,
    /// The target's folder, which is the same however the target was spelled.
    pub target: String,
}

/// A row that has not been matched yet.
struct Unpaired<'a> {
    key: &'a RowKey,
    signature: Signature,
}

/// For each row of `current` that has one, its row in `saved`. A saved row is given to one function only, so a new
/// overload stays new.
pub fn earlier_rows<'a, V>(
    saved: &'a BTreeMap<RowKey, V>,
    current: &'a BTreeMap<RowKey, V>,
) -> BTreeMap<&'a RowKey, &'a RowKey> {
    let mut pairs: BTreeMap<_, _> =
        current.keys().filter(|key| saved.contains_key(key)).map(|key| (key, key)).collect();
    // Only rows of one kernel, target and bare name can match, which keeps the groups small.
    let mut groups = BTreeMap::<_, [Vec<Unpaired>; 2]>::new();
    for (side, (own, other)) in [(saved, current), (current, saved)].into_iter().enumerate() {
        for key in own.keys().filter(|key| !other.contains_key(key)) {
            let signature = Signature::of(&key.function);
            let group = groups.entry((&key.kernel, &key.target, signature.name.clone())).or_default();
            group[side].push(Unpaired { key, signature });
        }
    }
    for [gone, new] in groups.values() {
        let mut candidates = Vec::new();
        for before in gone {
            let distance = |now: &Unpaired| distance(before, now);
            candidates.extend(new.iter().filter_map(|now| Some((distance(now)?, now.key, before.key))));
        }
        candidates.sort();
        let mut taken = BTreeSet::new();
        for (_, now, before) in candidates {
            if !pairs.contains_key(now) && taken.insert(before) {
                pairs.insert(now, before);
            }
        }
    }
    pairs
}

/// How far apart two functions of one bare name are, or `None` if they are different instances of a template.
fn distance(before: &Unpaired, now: &Unpaired) -> Option<[usize; 3]> {
    let (one, other) = (&before.signature, &now.signature);
    // A template may gain or lose parameters at its end.
    one.template_arguments.iter().zip(&other.template_arguments).all(|(one, other)| one == other).then(|| {
        let without_hashes = |row: &Unpaired| names::without_hashes(&row.key.function);
        [
            one.template_arguments.len().abs_diff(other.template_arguments.len()),
            edit_distance(&one.parameters, &other.parameters),
            // Private functions differ only in the name of their source file.
            edit_distance(&without_hashes(before), &without_hashes(now)),
        ]
    })
}

/// CUB's names have thousands of letters, so only the start of the part that differs is compared.
fn edit_distance(one: &str, other: &str) -> usize {
    const MOST_LETTERS: usize = 200;
    let common = one.chars().zip(other.chars()).take_while(|(one, other)| one == other).count();
    let rest = |text: &str| text.chars().skip(common).take(MOST_LETTERS).collect::<String>();
    strsim::levenshtein(&rest(one), &rest(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The saved name that each current one is compared with, or `new`.
    fn check(saved: &[&str], current: &[&str]) -> Vec<String> {
        let key = |name: &&str| RowKey { kernel: "k".into(), function: name.to_string(), target: "t".into() };
        let rows = |names: &[&str]| names.iter().map(|name| (key(name), ())).collect();
        let (saved_rows, current_rows) = (rows(saved), rows(current));
        let pairs = earlier_rows(&saved_rows, &current_rows);
        current
            .iter()
            .map(|name| pairs.get(&key(name)).map_or("new".into(), |row| row.function.clone()))
            .collect()
    }

    #[test]
    fn overloads_and_instances_keep_their_own_rows() {
        let overloads = ["f(double*)", "f(float*)"];
        assert_eq!(check(&overloads, &["f(int, double*)", "f(int, float*)"]), overloads);
        assert_eq!(check(&["f(int)"], &["f(int)", "f(long)", "g(int)"]), ["f(int)", "new", "new"]);
        let instances = ["f<16>(int)", "f<64>(int)"];
        assert_eq!(check(&instances, &["f<16, true>(int)", "f<64>(long)"]), instances);
        assert_eq!(check(&instances, &["f<32>(int)", "f<160>(int)"]), ["new", "new"]);
        assert_eq!(check(&["a<1>::f(int)"], &["a<2>::f(int)"]), ["new"]);
    }

    #[test]
    fn the_checkout_and_the_arch_list_do_not_count() {
        for (before, now) in [
            ("__nv_static_21__9a839ec2_4_s_cu_main__Z2stPf", "st(float*, int)"),
            ("f<_INTERNAL_9a839ec2_4_s_cu_main::S>()", "f<_INTERNAL_01234567_4_s_cu_other::S>()"),
            (
                "cub::CUB_200400_800_NS::f<cub::CUB_200400_800_NS::P>()",
                "cub::_V_300500_SM_800_900::f<cub::P>()",
            ),
            ("_ZN3cub17CUB_300001_SM_8001fIXadL_broken", "_ZN3cub21CUB_300001_SM_800_9001fIXadL_broken"),
            ("_ZL1kv.intern.1d2f3a", "k() [clone .intern.99aa00]"),
            ("__omp_offloading_fd01_2a1b_main_l12", "__omp_offloading_803_77_main_l14"),
        ] {
            assert_eq!(check(&[before], &[now]), [before]);
        }
        let private =
            ["__nv_static_21__9a839ec2_4_a_cu_main__Z1fv", "__nv_static_21__00000000_4_b_cu_main__Z1fv"];
        let moved =
            ["__nv_static_21__00000001_4_a_cu_main__Z1fv", "__nv_static_21__9a839ec3_4_b_cu_main__Z1fv"];
        assert_eq!(check(&private, &moved), private);
    }
}
