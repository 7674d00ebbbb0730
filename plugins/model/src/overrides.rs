//! How the folded parts of one instance differ from those of its prefab.
//!
//! `read_parts` and `part_transform` lay these over what they read, so
//! drawing, rays, searches and bounds all see them without knowing of them.

use alloc::sync::Arc;
use core::hash::{Hash, Hasher};

use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::origin_of;
use bevy_transform::components::Transform;

/// Tells a part from its siblings.
///
/// It is the part's origin. So it is the same in all variants and instances of a prefab, and stays
/// while other parts come, go, are renamed or change their order. A position in a list would not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartIndex(pub(crate) Entity);

impl PartIndex {
    pub fn of(world: &World, part: Entity) -> Self {
        Self(origin_of(world, part))
    }
}

/// What an instance has in place of the values of one part.
#[derive(Clone, Default)]
pub struct Override {
    pub transform: Option<Transform>,
    #[cfg(feature = "looks")]
    pub visibility: Option<bevy_camera::visibility::Visibility>,
    /// Those of the parts right below.
    pub below: Overrides,
}

impl Override {
    /// Bits, since a NaN must equal itself in a key.
    fn key(&self) -> impl Eq + Hash {
        let bits = |it: Transform| {
            (
                it.translation.to_array().map(f32::to_bits),
                it.rotation.to_array().map(f32::to_bits),
                it.scale.to_array().map(f32::to_bits),
            )
        };
        let visibility = cfg_select! {
            feature = "looks" => self.visibility.as_ref().map(core::mem::discriminant),
            _ => (),
        };
        (self.transform.map(bits), visibility, &self.below)
    }
}

impl PartialEq for Override {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Override {}

impl Hash for Override {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// On an entity that carries folded parts: the overrides of the parts right below it.
///
/// It is a tree, like the parts, so a prefab that is nested twice can differ in each place.
#[derive(Component, Clone, Default, PartialEq, Eq, Hash)]
pub struct Overrides(Option<Arc<Vec<(PartIndex, Override)>>>);

impl Overrides {
    pub(crate) fn get(&self, index: impl FnOnce() -> PartIndex) -> Option<&Override> {
        let (all, index) = (self.0.as_deref()?, index());
        let found = all.binary_search_by_key(&index, |it| it.0);
        Some(&all[found.ok()?].1)
    }

    /// The override of one of the parts right below, which is made if it is missing.
    pub fn entry(&mut self, index: PartIndex) -> &mut Override {
        let all = Arc::make_mut(self.0.get_or_insert_default());
        let found = all.binary_search_by_key(&index, |it| it.0);
        let at = found.unwrap_or_else(|at| {
            all.insert(at, (index, Override::default()));
            at
        });
        &mut all[at].1
    }
}
