//! Choosing policies, as the app and the instancing plugin do.

use core::any::type_name;

use bevy_app::App;
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_support::internal::WorkedOut;
use bevy_reflect::{GetTypeRegistration, Reflect};
use tracing::error;

use crate::{
    PrefabPlugin,
    components::{AutoOverride, Inherits, OptOut},
    copy::{Tag, copy_by_clone},
    graph::{Prefabs, resolve_all},
    hooks::stow_on_prefabs,
    policy::{LookRules, Policies, Policy, watch},
};

/// Chooses how component types are inherited. Each method adds [`PrefabPlugin`] if it is missing.
///
/// A policy holds for the whole app, and must be chosen before a prefab with that component is
/// instantiated. A later change is refused with a logged error.
pub trait PrefabAppExt {
    /// Stores `T` once, on the prefab. Instances read it through [`Shared`](crate::Shared), and
    /// override it by owning one. A plain `Query<&T>` sees only the owners.
    fn share_component<T: Component + Clone>(&mut self) -> &mut Self;

    /// Keeps `T` from instances and variants.
    fn never_inherit<T: Component>(&mut self) -> &mut Self;

    /// Names components that a crate adds by itself and works out anew, such as the bounds in a
    /// physics engine. They are not inherited, kept or saved, and are no change of an instance.
    ///
    /// They go by their bare names, since such types are often private.
    fn worked_out_by(&mut self, crate_name: &str, components: &[&str]) -> &mut Self;

    /// Has prefabs hand a `T` to their instances, and keep it from every query, hook and observer
    /// themselves. It suits a marker that another crate looks for in all archetypes, as those for
    /// networking do. [`get_shared`](crate::PrefabWorldExt::get_shared) still reads it on a prefab.
    fn only_on_instances<T: Component + Clone>(&mut self) -> &mut Self;

    /// Makes the fields of a copied `T` follow a refresh one by one. A field that an instance has
    /// changed in place stays, and no longer holds the others back. A `T` that was inserted stays
    /// whole.
    ///
    /// It suits a type that mixes settings with running state, such as `Health { max, current }`.
    /// Unlike a policy, it can be chosen at any time.
    fn follow_by_field<T: Component + Reflect + GetTypeRegistration>(&mut self) -> &mut Self;
}

impl PrefabAppExt for App {
    fn share_component<T: Component + Clone>(&mut self) -> &mut Self {
        if let Some(id) = choose::<T>(self, Policy::Shared) {
            let world = self.world_mut();
            prepare_sharing::<T>(world);
            let tag = Tag::of::<Inherits<T>>(world);
            world.resource_mut::<Policies>().tags.insert(id, tag);
            watch(world, id);
            resolve_all(world);
        }
        self
    }

    fn worked_out_by(&mut self, crate_name: &str, components: &[&str]) -> &mut Self {
        let mut all = self.world_mut().get_resource_or_init::<WorkedOut>();
        components.iter().for_each(|name| all.add(crate_name, name));
        self
    }

    fn never_inherit<T: Component>(&mut self) -> &mut Self {
        if choose::<T>(self, Policy::Private).is_some() {
            resolve_all(self.world_mut());
        }
        self
    }

    fn only_on_instances<T: Component + Clone>(&mut self) -> &mut Self {
        choose::<T>(self, Policy::Copied);
        stow_on_prefabs::<T>(self.world_mut());
        self
    }

    fn follow_by_field<T: Component + Reflect + GetTypeRegistration>(&mut self) -> &mut Self {
        let id = register::<T>(self);
        self.world_mut()
            .resource_mut::<Policies>()
            .by_field
            .insert(id);
        self.register_type::<T>()
    }
}

fn register<T: Component>(app: &mut App) -> ComponentId {
    if !app.world().contains_resource::<Prefabs>() {
        app.add_plugins(PrefabPlugin);
    }
    app.world_mut().register_component::<T>()
}

/// Returns the component's id if its policy has changed.
fn choose<T: Component>(app: &mut App, policy: Policy) -> Option<ComponentId> {
    let id = register::<T>(app);
    let mut policies = app.world_mut().resource_mut::<Policies>();
    if policies.known(id) == Some(policy) {
        return None;
    }
    if policies.used.contains(&id) {
        error!(
            "The policy of `{}` stays as it is, because prefabs that have it have been \
             instantiated. Call `share_component` and `never_inherit` while the app is built.",
            type_name::<T>(),
        );
        return None;
    }
    policies.chosen.insert(id, policy);
    Some(id)
}

/// Keeps what sharing `T` needs of its type.
pub fn prepare_sharing<T: Component + Clone>(world: &mut World) {
    copy_by_clone::<T>(world);
    let id = world.register_component::<T>();
    let tags = [
        Tag::of::<AutoOverride<T>>(world),
        Tag::of::<OptOut<T>>(world),
    ];
    world.resource_mut::<Policies>().directives.insert(id, tags);
}

/// Gives `Instanced` its meaning. Entities that the rules pick also get a default `Companion`.
pub fn set_look_rules<Companion: Component + Default>(world: &mut World, rules: LookRules) {
    let companion = Tag::of::<Companion>(world);
    let mut policies = world.resource_mut::<Policies>();
    policies.looks = Some((rules, companion));
    policies.defaults.clear();
    resolve_all(world);
}
