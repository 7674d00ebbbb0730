//! Which parts of different bases, or of different versions of a prefab, are the same part.

use alloc::collections::VecDeque;
use core::hash::Hash;

use bevy_platform::collections::{HashMap, HashSet};

/// Sorts the parts of a prefab's bases into *slots*. The prefab inherits one part for each.
///
/// A part's *origin* is the part in the furthest base that it is a copy of. If two mixins both
/// inherit `wheel` from `Car`, their wheels have one origin and share a slot. So do parts of one
/// name from different bases. Siblings in one base never do.
pub struct PartMerger<Origin, Name> {
    /// The origin of the first part in each slot.
    origins: Vec<Origin>,
    by_origin: HashMap<Origin, usize>,
    by_name: HashMap<Name, Vec<usize>>,
}

impl<Origin, Name> Default for PartMerger<Origin, Name> {
    fn default() -> Self {
        Self {
            origins: Vec::new(),
            by_origin: HashMap::new(),
            by_name: HashMap::new(),
        }
    }
}

impl<Origin: Copy + Eq + Hash, Name: Clone + Eq + Hash> PartMerger<Origin, Name> {
    /// Adds the parts of the next base, and returns the slot of each. New slots are numbered in
    /// turn.
    pub fn add_base(&mut self, parts: &[(Origin, Option<Name>)]) -> Vec<usize> {
        let earlier = self.origins.len();
        let own: HashSet<Origin> = parts.iter().map(|part| part.0).collect();
        // How many slots of each name this base has taken or passed over.
        let mut passed = HashMap::<&Name, usize>::new();
        let mut slots = Vec::with_capacity(parts.len());
        for (origin, name) in parts {
            let namesake = || {
                if earlier == 0 {
                    return None;
                }
                let name = name.as_ref()?;
                let passed = passed.entry(name).or_default();
                let rest = self.by_name.get(name)?[*passed..].iter().copied();
                (rest.take_while(|&slot| slot < earlier))
                    .inspect(|_| *passed += 1)
                    .find(|&slot| !own.contains(&self.origins[slot]))
            };
            let known = self.by_origin.get(origin).copied().or_else(namesake);
            let slot = known.unwrap_or(self.origins.len());
            if known.is_none() {
                self.origins.push(*origin);
                if let Some(name) = name {
                    self.by_name.entry(name.clone()).or_default().push(slot);
                }
            }
            self.by_origin.insert(*origin, slot);
            slots.push(slot);
        }
        slots
    }

    /// The slot of the parts with an origin.
    pub fn slot_of(&self, origin: Origin) -> Option<usize> {
        self.by_origin.get(&origin).copied()
    }
}

/// Calls `pair` for items of `left` and `right` whose keys are equal, the first with the first, and
/// takes those out of both lists.
pub fn pair_by<L: Copy, R: Copy, K: Hash + Eq>(
    (left, right): (&mut Vec<L>, &mut Vec<R>),
    left_key: impl Fn(L) -> Option<K>,
    right_key: impl Fn(R) -> Option<K>,
    mut pair: impl FnMut(L, R),
) {
    if left.is_empty() || right.is_empty() {
        return;
    }
    let mut waiting = HashMap::<K, VecDeque<usize>>::new();
    for (index, &item) in left.iter().enumerate() {
        if let Some(key) = left_key(item) {
            waiting.entry(key).or_default().push_back(index);
        }
    }
    let mut is_paired = vec![false; left.len()];
    right.retain(|&item| {
        let partner = right_key(item).and_then(|key| waiting.get_mut(&key)?.pop_front());
        if let Some(index) = partner {
            is_paired[index] = true;
            pair(left[index], item);
        }
        partner.is_none()
    });
    let mut is_paired = is_paired.into_iter();
    left.retain(|_| is_paired.next() == Some(false));
}
