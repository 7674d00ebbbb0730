//! The access that [`Shared`](super::Shared) and [`SharedRef`](super::SharedRef) declare.

use core::any::type_name;

use bevy_ecs::{
    component::ComponentId,
    prelude::*,
    query::{FilteredAccess, FilteredAccessSet},
    resource::IS_RESOURCE,
};
use bevy_lineage_groups::internal::MarkerPool;

use crate::{
    components::{Blend, Inherits, Instanced, IsA, OptOut, Prefab},
    graph::Prefabs,
    policy::is_look,
};

/// The components that the query looks at.
pub struct SharedState {
    pub(super) value: ComponentId,
    tag: ComponentId,
    /// `Instanced`, if it makes an entity inherit this component.
    instanced: Option<ComponentId>,
    opt_out: ComponentId,
    pub(super) is_a: ComponentId,
    pub(super) blend: ComponentId,
    pub(super) prefab: ComponentId,
    resources: [ComponentId; 2],
}

impl SharedState {
    pub(super) fn new<T: Component>(world: &mut World) -> Self {
        let value = world.register_component::<T>();
        Self {
            value,
            tag: world.register_component::<Inherits<T>>(),
            instanced: is_look(world, value).then(|| world.register_component::<Instanced>()),
            opt_out: world.register_component::<OptOut<T>>(),
            is_a: world.register_component::<IsA>(),
            blend: world.register_component::<Blend>(),
            prefab: world.register_component::<Prefab>(),
            resources: [
                world.register_component::<Prefabs>(),
                world.register_component::<MarkerPool>(),
            ],
        }
    }

    /// What is read on the queried entity.
    pub(super) fn reads(&self) -> impl Iterator<Item = ComponentId> + use<> {
        [self.value, self.tag, self.is_a, self.blend]
            .into_iter()
            .chain(self.instanced)
    }

    /// The tag through which an entity with these components inherits.
    pub(super) fn tag_among(&self, has: impl Fn(ComponentId) -> bool) -> Option<ComponentId> {
        if has(self.opt_out) {
            return None;
        }
        core::iter::once(self.tag)
            .chain(self.instanced)
            .find(|&tag| has(tag))
    }

    /// Declares what is read on other entities: the value on prefabs, and two resources.
    pub(super) fn add_nested_access<T>(
        &self,
        system: Option<&str>,
        accesses: &mut FilteredAccessSet,
    ) {
        let [prefabs, markers] = self.resources;
        for (id, holder) in [
            (self.value, self.prefab),
            (prefabs, IS_RESOURCE),
            (markers, IS_RESOURCE),
        ] {
            let mut access = FilteredAccess::default();
            access.add_read(id);
            access.and_with(holder);
            assert!(
                accesses.get_conflicts_single(&access).is_empty(),
                "error[B0001]: `Shared<{}>` in {} reads prefabs and resources that an earlier \
                 parameter writes. Put both into a `ParamSet`, or narrow the other with `Without`.",
                type_name::<T>(),
                system.unwrap_or("a query"),
            );
            accesses.add(access);
        }
    }
}
