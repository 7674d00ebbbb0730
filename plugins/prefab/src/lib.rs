//! Prefabs with [`IsA`] inheritance and shared components.
//!
//! A [`Prefab`] is an ordinary entity that queries skip. An entity with [`IsA`] gets the prefab's
//! components and a copy of its children. Each component type follows one of three policies:
//! - *copied*, the default: the instance owns a clone;
//! - *shared* ([`share_component`](PrefabAppExt::share_component)): it stays on the prefab, and
//!   instances read it through [`Shared`];
//! - *private* ([`never_inherit`](PrefabAppExt::never_inherit)): instances do not get it.
//!
//! ```
//! # use bevy_app::App;
//! # use bevy_ecs::prelude::*;
//! # use bevy_lineage_prefab::*;
//! #[derive(Component, Clone)]
//! struct Attack(u32);
//!
//! let mut app = App::new();
//! app.add_plugins(PrefabPlugin).share_component::<Attack>();
//! let world = app.world_mut();
//!
//! let warrior = world.spawn((Prefab, Attack(10))).id();
//! let hero = world.spawn(IsA(warrior)).id();
//! world.entity_mut(warrior).insert(Attack(12));
//! assert_eq!(world.get_shared::<Attack>(hero).unwrap().0, 12);
//! ```

extern crate alloc;

mod authoring;
mod components;
mod copy;
mod ext;
mod implied;
mod instance;
mod instance_groups;
mod instanced_log;
mod link;
mod membership;
mod overrides;
mod plain_queries;
mod plan;
mod policy;
mod provenance;
mod ready;
mod registry;
mod resolve;
mod retire;
mod settings;
mod shared;
mod swarm;

use bevy_app::{App, Plugin, PostUpdate};
use bevy_ecs::prelude::*;
use bevy_lineage_groups::{
    GroupSystems,
    internal::{first_build, observe_directly, register_grouping},
};
use bevy_lineage_hierarchy::HierarchyPlugin;

pub use components::{AutoOverride, Instanced, IsA, IsATemplate, Mixins, OptOut, Prefab};
pub use ext::{PrefabCommandsExt, PrefabEntityExt, PrefabWorldExt};
pub use instance_groups::InstanceGroups;
pub use policy::PrefabAppExt;
pub use ready::{InstanceReady, InstanceReadyTrigger};
pub use settings::PrefabSettings;
pub use shared::{Shared, SharedRef, SharedValue};
pub use swarm::Swarm;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        authoring::*,
        components::Blend,
        copy::copy_component,
        instance::{base_of, instances_with_base, marked_base, refresh_instances, set_base},
        instanced_log::{InstancedLog, log_if_instanced},
        plan::outline,
        policy::{
            Directive, LookRules, copy_by_clone, opt_out_of, prepare_sharing, set_look_rules,
        },
        provenance::{Provenance, bases_of, provenance},
        registry::{author_of, epoch, look_source, look_sources},
        resolve::{InheritedPart, inherited_parts, resolve_after, resolve_edited, resolve_tree},
        swarm::{SwarmId, SwarmRef},
    };
}

/// Adds prefabs, instances and shared components.
///
/// Add it before anything creates a query: a query that exists already would see the prefabs.
#[derive(Default)]
pub struct PrefabPlugin;

/// The systems of [`PrefabPlugin`], in [`PostUpdate`].
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PrefabSystems {
    /// Links loaded instances to their prefabs, and updates the copies that variants hold.
    Maintain,
}

impl Plugin for PrefabPlugin {
    fn build(&self, app: &mut App) {
        if !first_build::<Self>(app) {
            return;
        }
        app.world_mut().register_disabling_component::<Prefab>();
        app.add_plugins(HierarchyPlugin)
            .register_type::<Prefab>()
            .register_type::<IsA>()
            .register_type::<Mixins>()
            .register_type::<Instanced>()
            .register_type::<components::InstanceRoot>()
            .register_type::<PrefabSettings>()
            .init_resource::<PrefabSettings>()
            .init_resource::<policy::Policies>()
            .init_resource::<registry::Prefabs>()
            .init_resource::<link::Linking>()
            .init_resource::<implied::ImpliedCache>()
            .init_resource::<instance::Loaded>()
            .init_resource::<swarm::SwarmKinds>()
            .add_observer(link::on_unlink)
            .add_observer(ready::on_new_observer)
            .add_observer(registry::on_tick_check)
            .add_systems(
                PostUpdate,
                maintain
                    .in_set(PrefabSystems::Maintain)
                    .before(GroupSystems::Regroup)
                    .ambiguous_with_all(),
            );
        plain_queries::inspect_schedules(app);
        let world = app.world_mut();
        observe_directly(world, &[], link::on_link::<IsA>);
        observe_directly(world, &[], link::on_link::<Mixins>);
        observe_directly(world, &[], membership::on_attach);
        observe_directly(world, &[], membership::on_detach);
        observe_directly(world, &[], membership::on_name);
        register_grouping(world, instance::find_unmarked);
    }

    fn is_unique(&self) -> bool {
        false
    }
}

fn maintain(world: &mut World, mut archetype_sizes: Local<Vec<u32>>) {
    instance::finish_loading(world);
    if resolve::any_edited(world, &mut archetype_sizes) {
        world.resource_mut::<registry::Prefabs>().edits += 1;
        resolve::resolve_edited(world);
    }
    instance::retry_waiting(world);
    plain_queries::warn_of_misses(world);
}
