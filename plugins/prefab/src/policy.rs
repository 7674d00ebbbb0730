//! How each component type is inherited.
//!
//! The app chooses a policy for some types. Any other gets its policy when it is first met on a
//! prefab. Choices are refused once instances exist, because those could not be changed over.

mod directives;

use bevy_ecs::{component::ComponentId, prelude::*, query::FilteredAccess};
use bevy_lineage_support::internal::{WorkedOut, is_engine_owned};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_transform::components::{GlobalTransform, Transform, TransformTreeChanged};

pub use directives::{Directive, opt_out_of};

use crate::{
    components::{
        Blend, Carrier, CarriesNearby, Directives, Folded, Instanced, IsA, KeptPart, Mixins,
        Prefab, PrefabLabel, Preview, Unfolded,
    },
    copy::Tag,
    label::{InstanceRoot, NamedPrefabs},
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
    /// A component with which an entity does not get the companion.
    pub bars_companion: ComponentId,
    /// Whether a part that has a component can still be drawn without an entity.
    pub is_foldable: fn(&World, ComponentId) -> bool,
    /// Whether an entity has a component only in order to be drawn, so that nothing is lost with
    /// it.
    pub is_derived: fn(&World, Entity, ComponentId) -> bool,
    /// Whether a look is of no use to the renderer on a prefab with these looks, so that each
    /// instance gets a copy.
    pub is_stray: fn(&World, ComponentId, &[ComponentId]) -> bool,
    /// Called with the name and the queries of a system, before it first runs. Returns the indices
    /// of the queries for which instances will be lent their looks.
    pub serve: fn(&mut World, &str, &[FilteredAccess]) -> Vec<usize>,
}

/// What lets the parts of an animated prefab fold. The animation plugin inserts it.
#[derive(Resource, Clone)]
pub struct PoseRules {
    /// The components that a folded part may have, since its carrier's pose does their work.
    pub foldable: Vec<ComponentId>,
    /// The one of those that refers to other parts, its *joints*.
    pub skin: ComponentId,
    /// Whether a prefab with these parts is animated in a way that needs those components to stay.
    pub veto: fn(&World, &[Entity]) -> bool,
    /// Whether an entity has a component only because its instance plays, so that folding loses
    /// nothing.
    pub is_derived: fn(&World, Entity, ComponentId) -> bool,
    /// Called when an instance has got its parts.
    pub after_unfolding: fn(&mut World, Entity),
    /// Called when an instance is about to lose them.
    pub before_folding: fn(&mut World, Entity),
    /// Called with an entity of a folded instance when parts below it have become entities.
    pub after_keeping: fn(&mut World, Entity),
    /// Called with a carrier and a part of its prefab, when the game has given that another place.
    pub after_placing: fn(&mut World, Entity, Entity) -> Option<()>,
}

/// What lets a folded part differ in one instance. The model plugin inserts it.
#[derive(Resource, Clone, Copy)]
pub struct OverrideRules {
    /// The component in which an entity has the overrides of its folded parts.
    pub overrides: ComponentId,
    /// Marks an attachment. A folded part may have it.
    pub attached: ComponentId,
    /// The components that are worked out from overrides, so that nothing is lost with them.
    pub derived: [ComponentId; 5],
    /// Called with the entities of an instance, parents first, and those of them that are new, when
    /// it has been synced and any of them has overrides.
    pub settle: fn(&mut World, &[Entity], &[Entity]),
    /// Whether a part's own value of a component can become an override.
    pub takes_component: fn(&World, Entity, ComponentId) -> bool,
    /// A component that a part goes without, though all have been given it. No override can say that.
    pub lacks_component: fn(&World, Entity) -> Option<ComponentId>,
    /// Whether a child of a part is an attachment that can be folded.
    pub takes_child: fn(&World, Entity) -> bool,
    /// Makes overrides of what an instance's parts have of their own. Those in the list, parents
    /// first, are about to be folded.
    pub take_back: fn(&mut World, Entity, &[Entity]),
    /// Gives an entity that marker.
    pub mark_attached: fn(&mut World, Entity),
    /// Whether a prefab is attached anywhere without an entity.
    pub is_attached: fn(&World, Entity) -> bool,
    /// Takes a prefab off wherever it is so attached. With `true` it returns those parts, as entities.
    pub detach_all: fn(&mut World, Entity, bool) -> Vec<Entity>,
}

#[derive(Resource)]
pub(crate) struct Policies {
    pub(crate) chosen: HashMap<ComponentId, Policy>,
    /// The policies that nobody chose, as they were first worked out.
    pub(crate) defaults: HashMap<ComponentId, Policy>,
    /// The components that have been on a prefab that was instantiated.
    pub(crate) used: HashSet<ComponentId>,
    /// The components whose fields follow a prefab one by one.
    pub(crate) by_field: HashSet<ComponentId>,
    /// The tag on the inheritors of each shared component.
    pub(crate) tags: HashMap<ComponentId, Tag>,
    /// The component that each `AutoOverride` is about.
    pub(crate) auto_overrides: HashMap<ComponentId, ComponentId>,
    /// The `OptOut` of each component.
    pub(crate) opt_outs: HashMap<ComponentId, ComponentId>,
    /// The `AutoOverride` and the `OptOut` of each component that can be shared.
    pub(crate) directives: HashMap<ComponentId, [Tag; 2]>,
    pub(crate) looks: Option<(LookRules, Tag)>,
    pub(crate) instanced: Tag,
    /// The components that follow from an instance's prefab and place, and so are no change of it.
    pub(crate) structure: Vec<ComponentId>,
    /// Adds the observers that make a shared component show at once when it comes or goes.
    watch: fn(&mut World, ComponentId),
    watched: HashSet<ComponentId>,
}

impl Policies {
    pub(crate) fn new(world: &mut World, watch: fn(&mut World, ComponentId)) -> Self {
        // Structure, and state that is derived for each entity anew.
        type Private = (
            (
                Prefab,
                IsA,
                Mixins,
                InstanceRoot,
                Carrier,
                Directives,
                ChildOf,
            ),
            (GlobalTransform, TransformTreeChanged, NamedPrefabs),
            (KeptPart, Preview, PrefabLabel, CarriesNearby),
        );
        let private = world.register_bundle::<Private>().explicit_components();
        let mut chosen: HashMap<_, _> = private.iter().map(|&id| (id, Policy::Private)).collect();
        let instanced = Tag::of::<Instanced>(world);
        let directives = world.register_bundle::<(Instanced, Folded, Unfolded)>();
        for &id in directives.explicit_components() {
            chosen.insert(id, Policy::Directive);
        }
        world.register_component::<Blend>();
        type Structure = (
            (
                GlobalTransform,
                TransformTreeChanged,
                Children,
                CarriesNearby,
            ),
            (Carrier, Unfolded, Instanced, Directives, NamedPrefabs),
        );
        Self {
            structure: world
                .register_bundle::<Structure>()
                .explicit_components()
                .to_vec(),
            used: chosen.keys().copied().collect(),
            chosen,
            defaults: HashMap::default(),
            by_field: HashSet::default(),
            tags: HashMap::default(),
            auto_overrides: HashMap::default(),
            opt_outs: HashMap::default(),
            directives: HashMap::default(),
            looks: None,
            instanced,
            watch,
            watched: HashSet::default(),
        }
    }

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

/// Whether a part can do without an entity for a component.
pub fn is_foldable(world: &World, id: ComponentId) -> bool {
    let is = |other| other == Some(id);
    is(world.component_id::<Name>())
        || is(world.component_id::<Transform>())
        || is(world.get_resource::<OverrideRules>().map(|it| it.attached))
        || (world.resource::<Policies>().looks)
            .is_some_and(|(rules, _)| (rules.is_foldable)(world, id))
}

/// Whether a component is shared under [`Instanced`].
pub fn is_look(world: &World, id: ComponentId) -> bool {
    let looks = world
        .get_resource::<Policies>()
        .and_then(|policies| policies.looks);
    looks.is_some_and(|(rules, _)| (rules.is_look)(world, id))
}

fn default_policy(world: &World, id: ComponentId) -> Policy {
    let info = world.components().get_info(id);
    if info.is_none_or(is_engine_owned) || WorkedOut::contains(world, id) {
        Policy::Private
    } else if is_look(world, id) {
        Policy::Look
    } else {
        Policy::Copied
    }
}

/// Makes a shared component that comes or goes show at once.
pub(crate) fn watch(world: &mut World, id: ComponentId) {
    let mut policies = world.resource_mut::<Policies>();
    if policies.watched.insert(id) {
        (policies.watch)(world, id);
    }
}
