//! A leaf whose draw group falls back has no entity to lend its mesh to. So it gets a *stand-in*: a
//! stock entity, one for each folded instance or swarm's member, that Bevy draws. That of a skinned
//! mesh has an entity for each joint as its children.

mod placing;

use core::ops::ControlFlow;

use bevy_asset::Assets;
use bevy_camera::visibility::{
    DynamicSkinnedMeshBounds, NoAutoAabb, NoFrustumCulling, Visibility, VisibilityRange,
};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_light::{NotShadowCaster, NotShadowReceiver, TransmittedShadowReceiver};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::{
    Bond, Outfit, Placement, Resolver, Space, Subject, SwarmId, Worn, own_referred_weights,
    referred_weights,
};
use bevy_lineage_prefab::internal::looks::copy_component;
use bevy_lineage_support::internal::changed_tick;
use bevy_mesh::{Mesh, MeshTag, skinning::SkinnedMesh};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_transform::components::{GlobalTransform, Transform};
use tracing::{error, warn};

use super::Sources;
use crate::{
    InstancingProxy,
    batch::{
        fallback::Reason,
        groups::{DrawGroupId, DrawGroups},
    },
    model::{Leaf, ModelId},
};

pub(crate) use placing::place_stand_ins;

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

    /// The members of a swarm all wear the same garments.
    fn outfit(self, sources: &Sources) -> Option<Outfit<'_>> {
        let outfits = &sources.models.outfits;
        Some(outfits.get(match self {
            Self::Carrier(entity) => outfits.of_entity(entity.index_u32())?,
            Self::Swarm(swarm) => sources.swarms.outfits.get(&swarm)?.of(usize::MAX)?,
        }))
    }
}

/// A leaf that needs stand-ins.
struct Role {
    leaf: Leaf,
    /// In a dressed model: the number of the leaf.
    garment: u32,
    group: DrawGroupId,
    reason: Reason,
    /// With as many joints as its stand-ins need, none of which is known yet.
    skin: Option<SkinnedMesh>,
}

#[derive(Clone, Copy)]
struct StandIn {
    entity: Entity,
    group: DrawGroupId,
    member: u32,
    role: u32,
    /// The garment that it shows, if its member has an outfit.
    worn: Option<Worn>,
}

/// The stand-ins of one host: member by member, and one for each role that the member has.
#[derive(Default)]
struct OfHost {
    roles: (ModelId, bool),
    entities: Vec<StandIn>,
    /// Whether the host has been met in this frame.
    is_current: bool,
}

#[derive(Default)]
pub(crate) struct StandIns {
    by_host: HashMap<Host, OfHost>,
    /// By the model, and whether it is a swarm's.
    roles: HashMap<(ModelId, bool), Vec<Role>>,
    /// The prefab parts that have been reported as not drawn.
    refused: HashSet<Entity>,
    pub(crate) count: usize,
    has_warned: bool,
}

impl StandIns {
    pub(super) fn are_any(&self) -> bool {
        !self.by_host.is_empty()
    }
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
        let mut wanted = Vec::new();
        for (host, model, members) in hosts {
            let key = (model, matches!(host, Host::Swarm(_)));
            if !self.stand_ins.roles.contains_key(&key) {
                let roles = self.roles_of(world, host, model);
                self.stand_ins.roles.insert(key, roles);
            }
            let roles = &self.stand_ins.roles[&key];
            for role in roles {
                (self.fallback_log).note(role.reason, role.leaf.node, members);
            }
            wanted.clear();
            let outfit = host.outfit(self);
            for member in 0..members as u32 {
                let worn = outfit.into_iter().flat_map(|it| it.worn());
                let worn = worn.filter_map(|it| {
                    Some((
                        roles
                            .binary_search_by_key(&it.garment, |it| it.garment)
                            .ok()?,
                        Some(it),
                    ))
                });
                let all = (0..roles.len())
                    .filter(|_| outfit.is_none())
                    .map(|role| (role, None));
                wanted.extend(worn.chain(all).map(|(role, worn)| StandIn {
                    entity: Entity::PLACEHOLDER,
                    group: roles[role].group,
                    member,
                    role: role as u32,
                    worn,
                }));
                if wanted.len() > MOST {
                    break;
                }
            }
            (self.stand_ins).cast(world, (&self.resolver, &self.groups), host, key, &wanted);
        }
        self.stand_ins.by_host.retain(|_, of_host| {
            if !of_host.is_current {
                truncate(world, &mut of_host.entities, 0);
            }
            core::mem::take(&mut of_host.is_current)
        });
    }

    fn roles_of(&mut self, world: &World, host: Host, model: ModelId) -> Vec<Role> {
        let mut roles = Vec::new();
        let (mut visits, mut garments) = (0, 0..);
        let add = |leaf: &Leaf, placement: Placement| {
            let garment = garments.next().unwrap_or_default();
            let fallback = |group| Some((group, self.groups.fallback(group)?));
            let Some((group, reason)) = leaf.group.and_then(fallback) else {
                return ControlFlow::Continue(());
            };
            // Bevy cannot draw a skin without its joints, nor morph targets without their weights.
            let lacks_rig = world.get::<SkinnedMesh>(leaf.node).is_some()
                && !matches!(leaf.bond, Bond::Skin(_));
            let is_swarm = matches!(host, Host::Swarm(_));
            if lacks_rig || (reason == Reason::Deformed && is_swarm) {
                if self.stand_ins.refused.insert(leaf.node) {
                    error!(
                        "{} is not drawn as a part of {}, because {}. Spawn instances in the \
                         place of a swarm, or give the part `Unfolded`.",
                        world.path(leaf.node),
                        world.path(host.entity()),
                        reason.explain(),
                    );
                }
            } else {
                let mut leaf = leaf.clone();
                (leaf.offset, leaf.styling) = (placement.offset, placement.styling);
                let skin = match (leaf.bond, &self.models[model].rig) {
                    (Bond::Skin(skin), Some(rig)) => Some(SkinnedMesh {
                        inverse_bindposes: rig.skins[skin].inverse_bindposes.clone(),
                        joints: vec![Entity::PLACEHOLDER; rig.skins[skin].joints.len()],
                    }),
                    _ => None,
                };
                roles.push(Role {
                    skin,
                    garment,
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
        (resolver, groups): (&Resolver, &DrawGroups),
        host: Host,
        key: (ModelId, bool),
        wanted: &[StandIn],
    ) {
        let (of_host, roles) = (self.by_host.entry(host).or_default(), &self.roles[&key]);
        (of_host.roles, of_host.is_current) = (key, true);
        let count = wanted.len().min(MOST - self.count);
        if count < wanted.len() && !core::mem::replace(&mut self.has_warned, true) {
            warn!(
                "Some parts of {} are not drawn, because more than {MOST} folded meshes cannot be \
                 drawn by instancing, and each would need an entity. Spawn fewer.",
                world.path(host.entity()),
            );
        }
        self.count += count;
        truncate(world, &mut of_host.entities, count);
        of_host
            .entities
            .extend(&wanted[of_host.entities.len()..count]);
        for (stand_in, new) in of_host.entities.iter_mut().zip(wanted) {
            let (old, role) = (stand_in.group, &roles[new.role as usize]);
            *stand_in = StandIn {
                entity: stand_in.entity,
                ..*new
            };
            let entity = &mut stand_in.entity;
            let kind = |skin: &SkinnedMesh| (skin.inverse_bindposes.id(), skin.joints.len());
            let has_skin = world.get(*entity).map(kind) == role.skin.as_ref().map(kind);
            // The tint of a stand-in fades it, as it does any mesh that Bevy draws.
            let unfaded = |group| Some(groups.get(group)?.key.unfaded());
            let has_look = old == role.group || unfaded(old) == unfaded(role.group);
            if !has_look || !has_skin || !world.entities().contains_spawned(*entity) {
                _ = world.try_despawn(*entity);
                *entity = spawn(world, resolver, groups, role).unwrap_or(Entity::PLACEHOLDER);
            } else if role.reason == Reason::Individual
                && is_outdated(world, resolver, role, *entity)
            {
                // Bevy would not morph a new entity in its first frame.
                copy_individual_values(world, resolver, role, *entity);
            }
        }
    }
}

/// The lightmap and the morph weights of a part, each with the entity that has it.
fn individual_values(
    world: &World,
    resolver: &Resolver,
    part: Entity,
) -> Vec<(Entity, ComponentId)> {
    let subject = Subject::part(world, part);
    let skin = world.component_id::<SkinnedMesh>();
    let ids = (resolver.individual.iter().copied()).filter(|&id| Some(id) != skin);
    ids.filter_map(|id| Some((subject.as_ref()?.own(id)?, id)))
        .collect()
}

fn copy_individual_values(world: &mut World, resolver: &Resolver, role: &Role, stand_in: Entity) {
    for (holder, id) in individual_values(world, resolver, role.leaf.node) {
        copy_component(world, id, holder, stand_in);
    }
    own_referred_weights(world, stand_in);
}

/// Whether one of those values has been written since a stand-in got its copy.
fn is_outdated(world: &mut World, resolver: &Resolver, role: &Role, stand_in: Entity) -> bool {
    let mut values = individual_values(world, resolver, role.leaf.node);
    let holders: Vec<Entity> = values.iter().map(|value| value.0).collect();
    values.extend(
        holders
            .into_iter()
            .filter_map(|it| referred_weights(world, it)),
    );
    values.into_iter().any(|(holder, id)| {
        let [source, copy] = [holder, stand_in].map(|it| changed_tick(world, it, id));
        (source.zip(copy))
            .is_some_and(|(source, copy)| source.is_newer_than(copy, world.read_change_tick()))
    })
}

/// `InheritedVisibility` is not up to date until later in the frame.
fn is_hidden(world: &World, entity: Entity) -> bool {
    let parent = |&entity: &Entity| Some(world.get::<ChildOf>(entity)?.parent());
    let mut line = core::iter::successors(Some(entity), parent).map_while(|each| world.get(each));
    line.find(|&&visibility| visibility != Visibility::Inherited) == Some(&Visibility::Hidden)
}

fn truncate(world: &mut World, entities: &mut Vec<StandIn>, count: usize) {
    for StandIn { entity, .. } in entities.drain(count.min(entities.len())..) {
        _ = world.try_despawn(entity);
    }
}

fn spawn(
    world: &mut World,
    resolver: &Resolver,
    groups: &DrawGroups,
    role: &Role,
) -> Option<Entity> {
    let surface = resolver.surface(&role.leaf.subject(world)?, Space::Solid)?;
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
    if let Some(mut skin) = role.skin.clone() {
        entity.with_children(|joints| {
            skin.joints.fill_with(|| {
                joints
                    .spawn((InstancingProxy, GlobalTransform::IDENTITY))
                    .id()
            });
        });
        let has_bounds = |mesh: &Mesh| mesh.skinned_mesh_bounds().is_some();
        let can_cull = entity
            .resource::<Assets<Mesh>>()
            .get(key.mesh)
            .is_some_and(has_bounds);
        (entity.insert(skin))
            .insert_if(DynamicSkinnedMeshBounds, can_cull)
            .insert_if(NoFrustumCulling, !can_cull);
    }
    let entity = entity.id();
    (surface.mesh_holder).copy_to(world, resolver.mesh(Space::Solid), entity);
    (surface.material_holder).copy_to(world, surface.material.component, entity);
    if role.reason == Reason::Individual {
        copy_individual_values(world, resolver, role, entity);
    }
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
