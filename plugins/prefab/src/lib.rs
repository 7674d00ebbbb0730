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

// Each layer uses only those before it: `components`, `copy`, `label`, `policy`, `graph`,
// `instance`, `query` and `hooks`. The extension traits put them together.
mod app_ext;
mod components;
mod copy;
mod ext;
mod graph;
mod hooks;
mod instance;
mod instanced_log;
mod label;
mod policy;
mod query;
mod ready;
mod settings;

use bevy_app::{App, Plugin, PostUpdate};
use bevy_ecs::{prelude::*, system::SystemChangeTick};
use bevy_lineage_groups::{GroupSystems, internal::register_grouping};
use bevy_lineage_hierarchy::{HierarchyPlugin, HierarchySystems};
use bevy_lineage_support::internal::{ChangeWindow, add_needed, first_build};

pub use app_ext::PrefabAppExt;
pub use components::{
    AutoOverride, Folded, Instanced, IsA, IsATemplate, KeptPart, Mixins, OptOut, Prefab,
    PrefabLabel, Preview, Standalone, Unfolded, UnfoldedNearby,
};
pub use ext::{PrefabCommandsExt, PrefabEntityExt, PrefabWorldExt};
pub use label::InstanceRoot;
pub use query::{InstanceGroups, Shared, SharedRef, SharedValue};
pub use ready::{InstanceReady, InstanceReadyTrigger, PartsAdded};
pub use settings::PrefabSettings;

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        components::{Blend, Carrier, Directives},
        copy::{read as component_on, references, value_on},
        graph::{
            author_of,
            authoring::{descends_from, has_prefab_plugin, origin_of, parts_of, settle, users_of},
            base_of, group_of, instances_in_groups, is_folded, marked_base, named_base,
            resolve_edited,
        },
        instance::{announce, bases_of, is_derived, is_loading, is_part, is_prefab_loading},
        label::{NamedPrefabs, ReflectNamesPrefab},
        policy::Directive,
        query::{Bases, carried_parts},
    };

    /// In [`PrefabSystems::Maintain`](crate::PrefabSystems): after it, all edits of prefabs are known.
    #[derive(bevy_ecs::schedule::SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
    pub struct Resolved;

    /// Reading and editing a prefab as a file states it.
    pub mod authoring {
        pub use crate::{
            graph::{
                PartMerger, Receipt, allow_placements,
                authoring::{
                    claim_parts, claim_tree, depends_on, detach_from_renamed, drop_components,
                    drop_parts, dropped_components, forget_lost_part, inherited_from, is_in_use,
                    is_inheritable, is_stated, offered_components, release_parts, restore_parts,
                    state_bases, state_components, stated_bases, unstate_components,
                },
                inherited_parts, pair_by, resolve_after, resolve_tree, set_base, set_label,
            },
            hooks::{forget_implied, link_components, share_implied, treat_as_link},
            instance::{
                are_labels_awaited, awaited_labels, refresh_instances, set_incomplete,
                set_loadable_labels,
            },
            label::Referrer,
        };
    }

    /// How an instance differs from its prefab, and spawning it with those differences.
    pub mod saving {
        pub use crate::{
            copy::{clone_reflected, entities_in, may_refer},
            graph::{Catalogue, blend_of, blended_bases, describe_ambiguity, free_blend, label_of},
            instance::{
                Comparer, Differences, Likeness, PartFinder, Peers, Values, follows_by_field,
                give_directive, hold_announcements, ignore_in_differences, insert_values,
                is_unfinished, make_instanced, may_be_unfinished, note_given_in_place,
                note_restored, note_written, spawn_with_values,
            },
            label::has_entity_field,
        };
    }

    /// The components that `Instanced` shares, and the log of the instances that have them.
    pub mod looks {
        pub use crate::{
            app_ext::{prepare_sharing, set_look_rules},
            copy::{copy_by_clone, copy_component},
            graph::{look_source, look_sources},
            instanced_log::{FormerPlaces, InstancedLog, LogReader, log_if_instanced},
            policy::{LookRules, PoseRules, opt_out_of},
        };
    }

    /// Changing one part of one instance, which may need an entity for it.
    pub mod overriding {
        pub use crate::{
            copy::{copy_component, type_data},
            graph::{is_pending, is_preview},
            instance::{
                awaits_prefab, call_after_work, fold_if_whole, folds_whole, has_lost_attachment,
                insert_values, is_any_prefab_loading, is_attachment, is_underway, is_whole,
                keep_part, origin_in_place, own_components, release_part, restore_part,
                revert_component, when_idle,
            },
            policy::{OverrideRules, is_foldable, is_look},
        };
    }

    /// The parts that are entities only while they are near.
    pub mod nearby {
        pub use crate::{
            components::CarriesNearby,
            graph::nests_prefab,
            instance::{SettingUp, can_keep, is_keepable, parts_away, put_away, why_not_away},
        };
    }

    /// What the feed of edited prefabs in `model` is made from. All else reads that feed.
    pub mod edits {
        pub use crate::graph::{authoring::edit_count, edited_users, epoch};
    }

    /// Where an instance's values come from, and why its parts are entities.
    pub mod explaining {
        pub use crate::instance::{
            Provenance, entities_if_folded, is_private, provenance, staying_parts,
        };
    }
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
        add_needed::<Self, _>(app, HierarchyPlugin)
            .register_type::<Prefab>()
            .register_type::<IsA>()
            .register_type::<Mixins>()
            .register_type::<Instanced>()
            .register_type::<Folded>()
            .register_type::<Unfolded>()
            .register_type::<Standalone>()
            .register_type::<UnfoldedNearby>()
            .register_type::<PrefabLabel>()
            .register_type::<KeptPart>()
            .register_type::<Preview>()
            .register_type::<components::Directives>()
            .init_resource::<label::WorldDirectory>()
            .register_type::<PrefabSettings>()
            .init_resource::<PrefabSettings>()
            .init_resource::<copy::Copiers>()
            .init_resource::<copy::Probed>()
            .init_resource::<graph::Blends>()
            .init_resource::<graph::Inheritors>()
            .init_resource::<graph::Links>()
            .init_resource::<graph::Prefabs>()
            .add_systems(
                PostUpdate,
                (
                    maintain.run_if(has_work).ambiguous_with_all(),
                    graph::forget_inheritors,
                )
                    .chain()
                    .in_set(internal::Resolved),
            )
            .configure_sets(
                PostUpdate,
                (
                    internal::Resolved.in_set(PrefabSystems::Maintain),
                    (PrefabSystems::Maintain.after(HierarchySystems::Maintain))
                        .before(GroupSystems::Regroup),
                ),
            );
        query::inspect_schedules(app);
        let world = app.world_mut();
        let policies = policy::Policies::new(world, hooks::watch_shared);
        world.insert_resource(policies);
        instance::init(world);
        hooks::observe(world);
        register_grouping(world, graph::find_unmarked);
    }

    fn is_unique(&self) -> bool {
        false
    }
}

fn has_work(
    world: &World,
    ticks: SystemChangeTick,
    mut archetype_sizes: Local<Vec<u32>>,
    mut unlabelled: Local<label::Unlabelled>,
) -> bool {
    let epoch = world.resource::<graph::Prefabs>().epoch;
    graph::any_edited(world, ticks.into(), &mut archetype_sizes)
        || world.resource::<instance::Unready>().has_work(epoch)
        || graph::has_idle_blends(world)
        || query::has_miss(world)
        || !unlabelled.find(world, ticks.into()).is_empty()
}

fn maintain(
    world: &mut World,
    mut rosters: Local<graph::Rosters>,
    mut unlabelled: Local<label::Unlabelled>,
) {
    instance::finish_loading(world);
    let window = ChangeWindow::new(world.last_change_tick(), world.change_tick());
    if rosters.follow(world, window) {
        world.resource_mut::<graph::Prefabs>().edits += 1;
    }
    instance::retry_waiting(world);
    let referrers = unlabelled.find(world, window);
    label::give_labels(world, referrers);
    graph::free_unused_blends(world);
    query::warn_of_misses(world);
}
