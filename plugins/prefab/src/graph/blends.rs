//! The hidden variants that merge the bases of instances with `Mixins`.
//!
//! The rest of the crate knows only instances with one base. So all instances that name the same
//! list of bases share a *blend*: a variant of that list, which stands in as their base. It goes
//! with its last instance.
//!
//! An instance with `Preview` has a blend too, which has `Preview` in its turn.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_platform::collections::HashMap;

use super::{
    links::{declared_bases, quietly},
    node::{Node, Prefabs, node},
    resolve::resolve,
};
use crate::components::{IsA, Mixins, Prefab, Preview};

/// The bases, and whether it is for previews.
type Key = (Vec<Entity>, bool);

#[derive(Resource, Default)]
pub(crate) struct Blends {
    by_bases: HashMap<Key, Entity>,
    /// Each blend's key in `by_bases`, and the number of its instances.
    uses: EntityHashMap<(Key, usize)>,
    /// The blends that have had no instance at some time in this frame.
    idle: Vec<Entity>,
}

impl Blends {
    pub(crate) fn add_instance(&mut self, blend: Entity) {
        if let Some((_, instances)) = self.uses.get_mut(&blend) {
            *instances += 1;
        }
    }

    pub(crate) fn remove_instance(&mut self, blend: Entity) {
        if let Some((_, instances)) = self.uses.get_mut(&blend) {
            *instances -= 1;
            self.idle.extend((*instances == 0).then_some(blend));
        }
    }
}

/// The one prefab that stands for all those among an entity's bases, and whether it is a blend.
pub(crate) fn merged_base(world: &mut World, entity: Entity) -> Option<(Entity, bool)> {
    let bases: Vec<Entity> = declared_bases(world, entity)
        .filter(|&base| node(world, base).is_some())
        .collect();
    let is_preview = world.get::<Preview>(entity).is_some();
    match bases[..] {
        [] => return None,
        [only] if !is_preview && world.get::<IsA>(entity) == Some(&IsA(only)) => {
            return Some((only, false));
        }
        _ => {}
    }
    Some((find_or_make(world, (bases, is_preview)).0, true))
}

/// The blend of some prefabs, and whether it is new. Without an instance it goes with this frame.
pub fn blend_of(world: &mut World, bases: Vec<Entity>) -> (Entity, bool) {
    find_or_make(world, (bases, false))
}

/// Whether the instances of a prefab are previews.
pub fn is_preview(world: &World, base: Entity) -> bool {
    node(world, base).is_some_and(|it| it.is_preview)
}

fn find_or_make(world: &mut World, key: Key) -> (Entity, bool) {
    let known = world.resource::<Blends>().by_bases.get(&key).copied();
    if let Some(blend) = known.filter(|&blend| node(world, blend).is_some()) {
        return (blend, false);
    }
    let blend = world.spawn_empty().id();
    let hidden = Node {
        is_blend: true,
        ..Node::default()
    };
    world.resource_mut::<Prefabs>().nodes.insert(blend, hidden);
    let mut blends = world.resource_mut::<Blends>();
    blends.by_bases.insert(key.clone(), blend);
    blends.uses.insert(blend, (key.clone(), 0));
    blends.idle.push(blend);
    quietly(world, blend, |blend| match key {
        (bases, false) => _ = blend.insert((Prefab, Mixins(bases))),
        (bases, true) => _ = blend.insert((Prefab, Preview, Mixins(bases))),
    });
    resolve(world, [blend]);
    (blend, true)
}

/// The prefabs that a blend was made of.
pub fn blended_bases(world: &World, blend: Entity) -> Option<&[Entity]> {
    Some(&world.resource::<Blends>().uses.get(&blend)?.0.0)
}

/// The prefab that the user knows a base as: the first base of a blend, or else that base itself.
pub fn named_base(world: &World, base: Entity) -> Entity {
    (world.get_resource::<Prefabs>()).map_or(base, |prefabs| prefabs.named_base(base))
}

pub(crate) fn has_idle_blends(world: &World) -> bool {
    !world.resource::<Blends>().idle.is_empty()
}

pub(crate) fn free_unused_blends(world: &mut World) {
    while let Some(blend) = world.resource_mut::<Blends>().idle.pop() {
        free_blend(world, blend);
    }
}

/// Despawns a blend, unless it has an instance.
pub fn free_blend(world: &mut World, blend: Entity) {
    let blends = world.resource_mut::<Blends>().into_inner();
    if let Some((bases, 0)) = blends.uses.get(&blend) {
        if blends.by_bases.get(bases) == Some(&blend) {
            blends.by_bases.remove(bases);
        }
        blends.uses.remove(&blend);
        world.despawn_tree(blend);
    }
}
