//! How each component type is inherited.

use core::any::type_name;

use bevy_app::App;
use bevy_ecs::{
    component::{ComponentCloneBehavior, ComponentId},
    lifecycle::HookContext,
    prelude::*,
    relationship::RelationshipAccessor,
    world::DeferredWorld,
};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_transform::components::{GlobalTransform, Transform, TransformTreeChanged};
use tracing::error;

use crate::{
    AutoOverride, Instanced, IsA, Mixins, OptOut, Prefab, PrefabPlugin,
    components::{Inherits, InstanceRoot},
    copy::{Copier, Tag},
    instance,
    registry::Prefabs,
    resolve,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    Copied,
    Shared,
    /// Part of how an entity looks: shared under [`Instanced`], and copied otherwise.
    Look,
    /// Says how a prefab is instantiated, so only variants inherit it.
    Directive,
    Private,
}

/// What the instancing plugin shares and adds under [`Instanced`].
#[derive(Clone, Copy)]
pub struct LookRules {
    /// Whether a component is shared under [`Instanced`].
    pub is_look: fn(&World, ComponentId) -> bool,
    /// Whether an entity that would own these components does without this one of them.
    pub is_needless: fn(&World, ComponentId, &[ComponentId]) -> bool,
    /// Whether an entity that owns these components gets the companion.
    pub wants_companion: fn(&World, &[ComponentId]) -> bool,
}

#[derive(Resource)]
pub(crate) struct Policies {
    chosen: HashMap<ComponentId, Policy>,
    /// The policies that nobody chose, as they were first worked out.
    defaults: HashMap<ComponentId, Policy>,
    /// The components that have been on a prefab that was instantiated.
    pub(crate) used: HashSet<ComponentId>,
    pub(crate) copiers: HashMap<ComponentId, Copier>,
    /// The tag on the inheritors of each shared component.
    pub(crate) tags: HashMap<ComponentId, Tag>,
    /// The component that each [`AutoOverride`] is about.
    pub(crate) auto_overrides: HashMap<ComponentId, ComponentId>,
    /// The [`OptOut`] of each component.
    pub(crate) opt_outs: HashMap<ComponentId, ComponentId>,
    /// The [`AutoOverride`] and the [`OptOut`] of each component that can be shared.
    pub(crate) directives: HashMap<ComponentId, [Tag; 2]>,
    pub(crate) looks: Option<(LookRules, Tag)>,
    pub(crate) instanced: Tag,
    /// The components whose failure to copy has been reported.
    pub(crate) reported: HashSet<ComponentId>,
    watched: HashSet<ComponentId>,
}

impl FromWorld for Policies {
    fn from_world(world: &mut World) -> Self {
        // Structure, and state that is derived for each entity anew.
        type Private = (
            (Prefab, IsA, Mixins, InstanceRoot, ChildOf),
            (GlobalTransform, TransformTreeChanged),
        );
        let private = world.register_bundle::<Private>().explicit_components();
        let mut chosen: HashMap<_, _> = private.iter().map(|&id| (id, Policy::Private)).collect();
        let instanced = Tag::of::<Instanced>(world);
        chosen.insert(instanced.id, Policy::Directive);
        world.register_component::<crate::components::Blend>();
        Self {
            used: chosen.keys().copied().collect(),
            chosen,
            defaults: HashMap::default(),
            copiers: HashMap::from_iter([
                (
                    world.register_component::<Transform>(),
                    Copier::typed::<Transform>(),
                ),
                (world.register_component::<Name>(), Copier::typed::<Name>()),
            ]),
            tags: HashMap::default(),
            auto_overrides: HashMap::default(),
            opt_outs: HashMap::default(),
            directives: HashMap::default(),
            looks: None,
            instanced,
            reported: HashSet::default(),
            watched: HashSet::default(),
        }
    }
}

impl Policies {
    /// The policy of a component, if it has been chosen or worked out.
    pub(crate) fn known(&self, id: ComponentId) -> Option<Policy> {
        self.chosen
            .get(&id)
            .or_else(|| self.defaults.get(&id))
            .copied()
    }
}

/// The policy of a component that has been met on a prefab.
pub(crate) fn policy_of(world: &mut World, id: ComponentId) -> Policy {
    if let Some(policy) = world.resource::<Policies>().known(id) {
        return policy;
    }
    let policy = default_policy(world, id);
    world.resource_mut::<Policies>().defaults.insert(id, policy);
    if policy == Policy::Look {
        watch(world, id);
    }
    policy
}

pub(crate) fn is_look(world: &World, id: ComponentId) -> bool {
    let looks = world
        .get_resource::<Policies>()
        .and_then(|policies| policies.looks);
    looks.is_some_and(|(rules, _)| (rules.is_look)(world, id))
}

fn default_policy(world: &World, id: ComponentId) -> Policy {
    let engine_owned = world.components().get_info(id).is_none_or(|info| {
        matches!(info.clone_behavior(), ComponentCloneBehavior::Ignore)
            || matches!(
                info.relationship_accessor(),
                Some(RelationshipAccessor::RelationshipTarget { .. })
            )
            || info.type_id() == Some(core::any::TypeId::of::<bevy_ecs::observer::ObservedBy>())
    });
    if engine_owned || is_physics_pose(world, id) {
        Policy::Private
    } else if is_look(world, id) {
        Policy::Look
    } else {
        Policy::Copied
    }
}

/// avian's hooks work these out from the `Transform`, on a prefab too. A copy would move each
/// instance to where its prefab is. They are found by name, so that no app need build avian.
fn is_physics_pose(world: &World, id: ComponentId) -> bool {
    let type_id = world
        .components()
        .get_info(id)
        .and_then(|info| info.type_id());
    let registry = world
        .get_resource::<AppTypeRegistry>()
        .map(|registry| registry.read());
    let registration = type_id.and_then(|type_id| registry.as_ref()?.get(type_id));
    registration.is_some_and(|registration| {
        let path = registration.type_info().type_path_table();
        matches!(
            (path.crate_name(), path.ident()),
            (Some("avian2d" | "avian3d"), Some("Position" | "Rotation"))
        )
    })
}

/// Makes a shared component that comes or goes show at once.
fn watch(world: &mut World, id: ComponentId) {
    fn on_add(event: On<Add>, mut world: DeferredWorld) {
        resolve::note_edit(&mut world, event.entity);
    }

    fn on_remove(event: On<Remove>, mut world: DeferredWorld) {
        let entity = event.entity;
        if event.trigger().new_archetype.is_none() {
            return;
        }
        resolve::note_edit(&mut world, entity);
        let removed = event.trigger().components.to_vec();
        world.commands().queue(move |world: &mut World| {
            for id in removed {
                instance::touch_tag(world, entity, id);
            }
        });
    }

    if world.resource_mut::<Policies>().watched.insert(id) {
        world.spawn(Observer::new(on_add).with_component(id));
        world.spawn(Observer::new(on_remove).with_component(id));
    }
}

pub(crate) fn on_auto_override<T: Component>(mut world: DeferredWorld, context: HookContext) {
    let directive = context.component_id;
    let Some(mut policies) = world.get_resource_mut::<Policies>() else {
        return;
    };
    if policies
        .chosen
        .insert(directive, Policy::Directive)
        .is_some()
    {
        return;
    }
    policies
        .copiers
        .insert(directive, Copier::typed::<AutoOverride<T>>());
    let id = world.components_queue().queue_register_component::<T>();
    world
        .resource_mut::<Policies>()
        .auto_overrides
        .insert(directive, id);
}

pub(crate) fn on_opt_out<T: Component>(mut world: DeferredWorld, context: HookContext) {
    let id = world.components_queue().queue_register_component::<T>();
    if let Some(mut policies) = world.get_resource_mut::<Policies>()
        && policies.opt_outs.insert(id, context.component_id).is_none()
    {
        policies
            .copiers
            .insert(context.component_id, Copier::typed::<OptOut<T>>());
    }
}

/// Chooses how component types are inherited. Both methods add [`PrefabPlugin`] if it is missing.
///
/// A policy holds for the whole app, and must be chosen before a prefab with that component is
/// instantiated. A later change is refused with a logged error.
pub trait PrefabAppExt {
    /// Stores `T` once, on the prefab. Instances read it through [`Shared`](crate::Shared), and
    /// override it by owning one. A plain `Query<&T>` sees only the owners.
    fn share_component<T: Component + Clone>(&mut self) -> &mut Self;

    /// Keeps `T` from instances and variants.
    fn never_inherit<T: Component>(&mut self) -> &mut Self;
}

impl PrefabAppExt for App {
    fn share_component<T: Component + Clone>(&mut self) -> &mut Self {
        if let Some(id) = choose::<T>(self, Policy::Shared) {
            let world = self.world_mut();
            prepare_sharing::<T>(world);
            let tag = Tag::of::<Inherits<T>>(world);
            world.resource_mut::<Policies>().tags.insert(id, tag);
            watch(world, id);
            resolve::resolve_all(world);
        }
        self
    }

    fn never_inherit<T: Component>(&mut self) -> &mut Self {
        if choose::<T>(self, Policy::Private).is_some() {
            resolve::resolve_all(self.world_mut());
        }
        self
    }
}

/// Returns the component's id if its policy has changed.
fn choose<T: Component>(app: &mut App, policy: Policy) -> Option<ComponentId> {
    if !app.world().contains_resource::<Prefabs>() {
        app.add_plugins(PrefabPlugin);
    }
    let id = app.world_mut().register_component::<T>();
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

/// Lets `T` be copied by a plain call of `clone`, which is the quickest way.
pub fn copy_by_clone<T: Component + Clone>(world: &mut World) {
    let id = world.register_component::<T>();
    world
        .resource_mut::<Policies>()
        .copiers
        .insert(id, Copier::typed::<T>());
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

/// Gives [`Instanced`] its meaning. Entities that the rules pick also get a default `Companion`.
pub fn set_look_rules<Companion: Component + Default>(world: &mut World, rules: LookRules) {
    let companion = Tag::of::<Companion>(world);
    let mut policies = world.resource_mut::<Policies>();
    policies.looks = Some((rules, companion));
    policies.defaults.clear();
    resolve::resolve_all(world);
}
