//! Finds the prefabs that have been edited without an observer seeing it.

use bevy_ecs::{
    archetype::{Archetype, ArchetypeId},
    entity::EntityHashSet,
    prelude::*,
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, changed_tick};
use bevy_platform::collections::HashMap;

use super::{node::Prefabs, resolve::resolve_edited_among};
use crate::components::Prefab;

fn archetypes(world: &World) -> impl Iterator<Item = &Archetype> {
    let id = world.component_id::<Prefab>();
    let all = id.and_then(|id| world.archetypes().component_index().get(&id));
    (all.into_iter().flatten()).map(|(&id, _)| &world.archetypes()[id])
}

/// Calls `visit` for each component of an archetype's entities that was written within `window`.
fn for_each_written(
    world: &World,
    archetype: &Archetype,
    window: ChangeWindow,
    mut visit: impl FnMut(Entity),
) {
    let table = TableRef::of(world, archetype);
    for id in archetype
        .iter_components()
        .filter(|_| !archetype.is_empty())
    {
        match table.changed_ticks(id) {
            Some(ticks) => window.for_each(ticks, |row| visit(table.entities()[row])),
            None => (archetype.entities().iter().map(|it| it.id()))
                .filter(|&it| changed_tick(world, it, id).is_some_and(|at| window.contains(at)))
                .for_each(&mut visit),
        }
    }
}

/// Whether any prefab may have been edited within `window`. `sizes` keeps the size of each
/// archetype of prefabs between calls, because a removal leaves no tick.
pub(crate) fn any_edited(world: &World, window: ChangeWindow, sizes: &mut Vec<u32>) -> bool {
    if !(archetypes(world).map(Archetype::len)).eq(sizes.iter().copied()) {
        *sizes = archetypes(world).map(Archetype::len).collect();
        return true;
    }
    let mut is_any = !world.resource::<Prefabs>().put_off.is_empty();
    archetypes(world).for_each(|it| for_each_written(world, it, window, |_| is_any = true));
    is_any
}

/// The entities of each archetype of prefabs, as they were at the last look.
#[derive(Default)]
pub(crate) struct Rosters(HashMap<ArchetypeId, Vec<Entity>>);

impl Rosters {
    /// Resolves the prefabs that have been written within `window` or have lost a component, and
    /// the copies of their values. Returns whether any prefab has changed, come or gone.
    pub(crate) fn follow(&mut self, world: &mut World, window: ChangeWindow) -> bool {
        let mut suspects = core::mem::take(&mut world.resource_mut::<Prefabs>().put_off);
        let (mut written, mut has_shrunk) = (EntityHashSet::new(), false);
        for archetype in archetypes(world) {
            for_each_written(world, archetype, window, |it| _ = written.insert(it));
            let roster = self.0.entry(archetype.id()).or_default();
            has_shrunk |= roster.len() > archetype.entities().len();
            roster.resize(archetype.entities().len(), Entity::PLACEHOLDER);
            for (known, present) in roster.iter_mut().zip(archetype.entities()) {
                if core::mem::replace(known, present.id()) != present.id() {
                    suspects.insert(present.id());
                }
            }
        }
        let prefabs = world.resource::<Prefabs>();
        suspects.extend(prefabs.closure(written, |node| node.dependents.iter().copied()));
        let is_any = has_shrunk || !suspects.is_empty();
        resolve_edited_among(world, suspects);
        is_any
    }
}
