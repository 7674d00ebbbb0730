//! On a device that cannot cull, Bevy draws a stock entity for each 3D mesh of each swarm member.

use bevy_camera::visibility::Visibility;
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_prefab::internal::{SwarmId, copy_component};
use bevy_mesh::MeshTag;
use bevy_platform::collections::HashMap;
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{
    InstancingProxy,
    batch::key::GroupKey,
    look::{Resolver, Space, Subject, Surface},
    model::Part,
};

/// The entities for one part of a swarm, by member.
struct Troupe {
    key: GroupKey,
    tag: Option<MeshTag>,
    entities: Vec<Entity>,
    /// Whether the part has been met in this frame.
    is_current: bool,
}

impl Troupe {
    fn truncate(&mut self, world: &mut World, count: usize) {
        for entity in self.entities.drain(count.min(self.entities.len())..) {
            _ = world.try_despawn(entity);
        }
    }
}

/// By the swarm, and the index of the part in its model.
#[derive(Default)]
pub(super) struct StandIns(HashMap<(SwarmId, usize), Troupe>);

impl StandIns {
    pub(super) fn len(&self) -> usize {
        self.0.values().map(|troupe| troupe.entities.len()).sum()
    }

    /// Gives each member of a swarm an entity for one part, in the member's present place.
    pub(super) fn follow(
        &mut self,
        world: &mut World,
        resolver: &Resolver,
        id @ (swarm, _): (SwarmId, usize),
        part: &Part,
        (key, surface): (&GroupKey, Surface),
    ) {
        let (Some(subject), Some(members)) = (
            Subject::part(world, part.node, swarm.entity),
            swarm.read(world),
        ) else {
            return;
        };
        if is_hidden(world, swarm.entity) {
            return;
        }
        let (tag, look) = (subject.get().cloned(), look_of(resolver, &subject, surface));
        let places: Vec<GlobalTransform> = (members.transforms.iter())
            .map(|member| part.place(member).into())
            .collect();

        let troupe = self.0.entry(id).or_insert_with(|| Troupe {
            key: key.clone(),
            tag: tag.clone(),
            entities: Vec::new(),
            is_current: true,
        });
        if troupe.key != *key || troupe.tag != tag {
            troupe.truncate(world, 0);
            (troupe.key, troupe.tag) = (key.clone(), tag);
        }
        troupe.is_current = true;
        troupe.truncate(world, places.len());
        troupe.entities.resize(places.len(), Entity::PLACEHOLDER);
        for (entity, place) in troupe.entities.iter_mut().zip(places) {
            match world.get_mut::<GlobalTransform>(*entity) {
                Some(mut transform) => _ = transform.set_if_neq(place),
                None => *entity = spawn(world, key, &look, place),
            }
        }
    }

    /// Ends the troupes that have not followed their swarm since the last call.
    pub(super) fn despawn_unfollowed(&mut self, world: &mut World) {
        self.0.retain(|_, troupe| {
            if !troupe.is_current {
                troupe.truncate(world, 0);
            }
            core::mem::take(&mut troupe.is_current)
        });
    }
}

/// The components that a stand-in copies, each with its holder.
fn look_of(resolver: &Resolver, subject: &Subject, surface: Surface) -> Vec<(ComponentId, Entity)> {
    let world = subject.world;
    let mut look = vec![
        (resolver.mesh(Space::Solid), surface.mesh_holder),
        (surface.material.component, surface.material_holder),
    ];
    look.extend(Some(resolver.range).zip(subject.shared(resolver.range)));
    let own = (resolver.flags.iter().copied()).chain(world.component_id::<MeshTag>());
    look.extend(own.filter_map(|id| Some((id, subject.own(id)?))));
    look
}

fn spawn(
    world: &mut World,
    key: &GroupKey,
    look: &[(ComponentId, Entity)],
    place: GlobalTransform,
) -> Entity {
    let entity = world.spawn((InstancingProxy, key.layers.0.clone())).id();
    for &(id, holder) in look {
        copy_component(world, id, holder, entity);
    }
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        // A part's place may be sheared, which no `Transform` can hold.
        entity.remove::<Transform>().insert(place);
        if let Some(bounds) = key.settings.fixed_bounds() {
            entity.insert(bounds);
        }
    }
    entity
}

/// `InheritedVisibility` is not up to date until later in the frame.
fn is_hidden(world: &World, entity: Entity) -> bool {
    let parent = |&entity: &Entity| Some(world.get::<ChildOf>(entity)?.parent());
    let mut line = core::iter::successors(Some(entity), parent).map_while(|each| world.get(each));
    line.find(|&&visibility| visibility != Visibility::Inherited) == Some(&Visibility::Hidden)
}
