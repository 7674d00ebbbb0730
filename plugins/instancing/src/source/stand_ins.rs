//! A leaf whose group falls back has no entity to lend its mesh to. So it gets a *stand-in*: a stock
//! entity, one for each folded instance or swarm's member, that Bevy draws.

use core::ops::ControlFlow;

use bevy_camera::visibility::{
    InheritedVisibility, NoAutoAabb, NoFrustumCulling, Visibility, VisibilityRange,
};
use bevy_ecs::prelude::*;
use bevy_light::{NotShadowCaster, NotShadowReceiver, TransmittedShadowReceiver};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::internal::{SwarmId, copy_component};
use bevy_math::Affine3A;
use bevy_mesh::MeshTag;
use bevy_platform::collections::{HashMap, HashSet};
use bevy_transform::components::{GlobalTransform, Transform};
use tracing::{error, warn};

use super::{Sources, rows::Rows};
use crate::{
    InstancingProxy,
    batch::{
        fallback::Reason,
        groups::{GroupId, Groups},
    },
    look::{Resolver, Space, Subject, set_or_remove},
    model::{Leaf, ModelId, Placement},
    style::Styling,
};

/// Nested prefabs can describe more meshes than there is memory for entities.
const MOST: usize = 1_000_000;

/// Whose parts some stand-ins show.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Host {
    Carrier(Entity),
    Swarm(SwarmId),
}

impl Host {
    fn entity(self) -> Entity {
        match self {
            Self::Carrier(entity) | Self::Swarm(SwarmId { entity, .. }) => entity,
        }
    }
}

/// A leaf that needs stand-ins.
struct Role {
    leaf: Leaf,
    group: GroupId,
    reason: Reason,
}

/// The stand-ins of one host: member by member, and one for each role of its model.
#[derive(Default)]
struct Troupe {
    roles: (ModelId, bool),
    entities: Vec<(Entity, GroupId)>,
    /// Whether the host has been met in this frame.
    is_current: bool,
}

#[derive(Default)]
pub(crate) struct StandIns {
    troupes: HashMap<Host, Troupe>,
    /// By the model, and whether it is a swarm's.
    roles: HashMap<(ModelId, bool), Vec<Role>>,
    /// The prefab parts that have been reported as not drawn in a swarm.
    refused: HashSet<Entity>,
    pub(crate) count: usize,
    has_warned: bool,
}

impl Sources {
    /// Spawns and despawns stand-ins. [`place_stand_ins`] then puts them where they belong.
    pub(super) fn cast_stand_ins(&mut self, world: &mut World) {
        let carriers = self.members.with_stand_ins.iter().filter_map(|&entity| {
            let model = self.members.content_of(entity)?.model()?;
            Some((Host::Carrier(entity), model, 1))
        });
        let swarms = self.swarms.all.iter().filter_map(|drawn| {
            let (swarm, model) = (drawn.id, drawn.model);
            let members = swarm.read(world)?.transforms.len();
            (self.models[model].amounts.fallen_back > 0 && !is_hidden(world, swarm.entity))
                .then_some((Host::Swarm(swarm), model, members))
        });
        let hosts: Vec<_> = carriers.chain(swarms).collect();

        self.stand_ins.roles.clear();
        self.stand_ins.count = 0;
        for (host, model, members) in hosts {
            let key = (model, matches!(host, Host::Swarm(_)));
            if !self.stand_ins.roles.contains_key(&key) {
                let roles = self.roles_of(world, host, model);
                self.stand_ins.roles.insert(key, roles);
            }
            for role in &self.stand_ins.roles[&key] {
                (self.fallback_log).note(role.reason, role.leaf.node, members);
            }
            (self.stand_ins).cast(world, (&self.resolver, &self.groups), host, key, members);
        }
        self.stand_ins.troupes.retain(|_, troupe| {
            if !troupe.is_current {
                truncate(world, &mut troupe.entities, 0);
            }
            core::mem::take(&mut troupe.is_current)
        });
    }

    fn roles_of(&mut self, world: &World, host: Host, model: ModelId) -> Vec<Role> {
        let mut roles = Vec::new();
        let mut visits = 0;
        let add = |leaf: &Leaf, placement: Placement| {
            let fallback = |group| Some((group, self.groups.fallback(group)?));
            let Some((group, reason)) = leaf.group.and_then(fallback) else {
                return ControlFlow::Continue(());
            };
            // Such a part would have stayed an entity in a folded instance, for its skin or weights.
            let needs_entity = matches!(reason, Reason::Individual | Reason::Deformed);
            if needs_entity && matches!(host, Host::Swarm(_)) {
                if self.stand_ins.refused.insert(leaf.node) {
                    error!(
                        "{} is not drawn in the swarm on {}, because {}. Spawn instances in the \
                         swarm's place.",
                        world.path(leaf.node),
                        world.path(host.entity()),
                        reason.explain(),
                    );
                }
            } else {
                let mut leaf = leaf.clone();
                (leaf.offset, leaf.styling) = (placement.offset, placement.styling);
                roles.push(Role {
                    leaf,
                    group,
                    reason,
                });
            }
            visits += 1;
            if visits > MOST {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        };
        _ = (self.models).walk(model, |amounts| amounts.fallen_back > 0, add);
        roles
    }
}

impl StandIns {
    fn cast(
        &mut self,
        world: &mut World,
        (resolver, groups): (&Resolver, &Groups),
        host: Host,
        key: (ModelId, bool),
        members: usize,
    ) {
        let (troupe, roles) = (self.troupes.entry(host).or_default(), &self.roles[&key]);
        (troupe.roles, troupe.is_current) = (key, true);
        let wanted = members.saturating_mul(roles.len());
        let count = wanted.min(MOST - self.count);
        if count < wanted && !core::mem::replace(&mut self.has_warned, true) {
            warn!(
                "Some parts of {} are not drawn, because more than {MOST} folded meshes cannot be \
                 drawn per group, and each would need an entity. Spawn fewer.",
                world.path(host.entity()),
            );
        }
        self.count += count;
        truncate(world, &mut troupe.entities, count);
        troupe.entities.resize(count, (Entity::PLACEHOLDER, 0));
        for ((entity, group), role) in troupe.entities.iter_mut().zip(roles.iter().cycle()) {
            if *group != role.group || !world.entities().contains_spawned(*entity) {
                _ = world.try_despawn(*entity);
                *group = role.group;
                *entity = spawn(world, resolver, groups, role).unwrap_or(Entity::PLACEHOLDER);
            }
        }
    }
}

/// `InheritedVisibility` is not up to date until later in the frame.
fn is_hidden(world: &World, entity: Entity) -> bool {
    let parent = |&entity: &Entity| Some(world.get::<ChildOf>(entity)?.parent());
    let mut line = core::iter::successors(Some(entity), parent).map_while(|each| world.get(each));
    line.find(|&&visibility| visibility != Visibility::Inherited) == Some(&Visibility::Hidden)
}

fn truncate(world: &mut World, entities: &mut Vec<(Entity, GroupId)>, count: usize) {
    for (entity, _) in entities.drain(count.min(entities.len())..) {
        _ = world.try_despawn(entity);
    }
}

fn spawn(world: &mut World, resolver: &Resolver, groups: &Groups, role: &Role) -> Option<Entity> {
    let surface = resolver.surface(&Subject::part(world, role.leaf.node)?, Space::Solid)?;
    let key = &groups.get(role.group)?.key;
    let settings = &key.settings;
    let mut entity = world.spawn((
        InstancingProxy,
        key.layers.0.clone(),
        MeshTag(0),
        Visibility::Visible,
    ));
    // It is hit as a part of its instance.
    #[cfg(feature = "picking")]
    entity.insert(bevy_picking::Pickable::IGNORE);
    if let Some(range) = &settings.range {
        entity.insert(VisibilityRange::clone(range));
    }
    if let Some(bounds) = settings.fixed_bounds() {
        entity.insert((bounds, NoAutoAabb));
    }
    entity
        .insert_if(NotShadowCaster, !settings.casts_shadows)
        .insert_if(NotShadowReceiver, !settings.receives_shadows)
        .insert_if(
            TransmittedShadowReceiver,
            settings.receives_transmitted_shadows,
        )
        .insert_if(NoFrustumCulling, !settings.is_culled);
    let entity = entity.id();
    copy_component(
        world,
        resolver.mesh(Space::Solid),
        surface.mesh_holder,
        entity,
    );
    copy_component(
        world,
        surface.material.component,
        surface.material_holder,
        entity,
    );
    // A part's place may be sheared, which no `Transform` can hold.
    world.get_entity_mut(entity).ok()?.remove::<Transform>();
    Some(entity)
}

trait InsertIf {
    fn insert_if(&mut self, component: impl Component, is_wanted: bool) -> &mut Self;
}

impl InsertIf for EntityWorldMut<'_> {
    fn insert_if(&mut self, component: impl Component, is_wanted: bool) -> &mut Self {
        if is_wanted {
            self.insert(component);
        }
        self
    }
}

/// Gives the stand-ins the place, the visibility, the tag and the styling that their hosts have in this frame.
pub(crate) fn place_stand_ins(world: &mut World, mut roots: Local<Vec<(Affine3A, Styling)>>) {
    Sources::scope(world, |world, Sources { stand_ins, .. }| {
        for (&host, troupe) in &stand_ins.troupes {
            let (Ok(found), roles) = (
                world.get_entity(host.entity()),
                &stand_ins.roles[&troupe.roles],
            ) else {
                continue;
            };
            let is_shown = (found.get::<InheritedVisibility>()).is_none_or(|shown| shown.get());
            let root_tag = found.get::<MeshTag>().map_or(0, |tag| tag.0);
            match host {
                Host::Carrier(_) => {
                    let place = found.get().map(GlobalTransform::affine);
                    roots.extend(place.map(|place| (place, Styling::of_entity(found))));
                }
                Host::Swarm(swarm) => {
                    if let Some(rows) = Rows::of_swarm(world, swarm) {
                        roots.extend(
                            (0..rows.len()).map(|row| (rows.place(row), rows.styling(row))),
                        );
                    }
                }
            }
            let parts = (roots.iter()).flat_map(|root| roles.iter().map(move |role| (root, role)));
            for (&(entity, _), ((root, styling), Role { leaf, .. })) in
                troupe.entities.iter().zip(parts)
            {
                let Ok(mut entity) = world.get_entity_mut(entity) else {
                    continue;
                };
                let (visibility, inherited) = if is_shown || leaf.is_always_shown {
                    (Visibility::Visible, InheritedVisibility::VISIBLE)
                } else {
                    (Visibility::Hidden, InheritedVisibility::HIDDEN)
                };
                set(&mut entity, GlobalTransform::from(*root * leaf.offset));
                set(&mut entity, MeshTag(leaf.tag.unwrap_or(root_tag)));
                set(&mut entity, visibility);
                set(&mut entity, inherited);
                let Styling { tint, data } = leaf.styling.below(*styling);
                set_or_remove(&mut entity, tint);
                set_or_remove(&mut entity, data);
            }
            roots.clear();
        }
    });
}

fn set<T: Component<Mutability = bevy_ecs::component::Mutable> + PartialEq>(
    entity: &mut EntityWorldMut,
    value: T,
) {
    if let Some(mut old) = entity.get_mut::<T>() {
        old.set_if_neq(value);
    }
}
