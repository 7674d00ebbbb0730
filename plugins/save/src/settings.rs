//! What is left out of a save, and what a load does about what has gone.

use alloc::borrow::Cow;
use core::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// How instances are saved and loaded. It can be changed at any time.
#[derive(Resource, Reflect, Clone, Debug, Default, PartialEq, Eq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct SaveSettings {
    /// What a load does if a prefab, a part, a component or a field has gone since the save.
    pub on_missing: OnMissing,
    left_out: Vec<TypeId>,
}

/// See [`SaveSettings::on_missing`].
#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[non_exhaustive]
pub enum OnMissing {
    /// It spawns nothing, and its error says what has gone.
    #[default]
    Refuse,
    /// It spawns the rest, and warns of each thing that has gone.
    LoadTheRest,
}

impl SaveSettings {
    /// Sets [`on_missing`](Self::on_missing).
    #[must_use]
    pub const fn with_on_missing(mut self, on_missing: OnMissing) -> Self {
        self.on_missing = on_missing;
        self
    }

    /// Keeps `T` out of saves. A loaded instance has the `T` of its prefab, or none.
    #[must_use]
    pub fn leave_out<T: Component>(mut self) -> Self {
        self.left_out.push(TypeId::of::<T>());
        self
    }

    pub(crate) fn leaves_out(&self, type_id: TypeId) -> bool {
        self.left_out.contains(&type_id)
    }

    pub(crate) fn of(world: &World) -> Cow<'_, Self> {
        world
            .get_resource()
            .map_or_else(Cow::default, Cow::Borrowed)
    }
}
