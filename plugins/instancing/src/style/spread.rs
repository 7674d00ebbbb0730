//! Carries a `Tint` or an `InstanceData` down to the entities below it.

use bevy_ecs::{prelude::*, system::SystemState};
use bevy_lineage_groups::internal::{ChangeWindow, TableRef, reset};
use bevy_lineage_prefab::Prefab;
use bytemuck::TransparentWrapper;

/// The `C` of the nearest ancestor that has one. It does not count while the entity has its own.
///
/// It cannot be cloned or reflected, so no copy or save takes it along.
#[derive(Component, TransparentWrapper)]
#[repr(transparent)]
pub(crate) struct FromAbove<C: Component>(pub(crate) C);

impl<C: Component + Copy> FromAbove<C> {
    pub(crate) fn own_or_inherited(entity: EntityRef) -> Option<C> {
        let inherited = || entity.get::<Self>().map(|above| above.0);
        entity.get::<C>().copied().or_else(inherited)
    }

    /// The same for each row of a table.
    pub(crate) fn column(table: TableRef<'_>) -> Option<&[C]> {
        (table.column()).or_else(|| table.column().map(Self::peel_slice))
    }
}

type Removals<C> = (
    RemovedComponents<'static, 'static, C>,
    RemovedComponents<'static, 'static, ChildOf>,
);

pub(crate) fn spread<C: Component + Copy + PartialEq>(
    world: &mut World,
    removals: &mut SystemState<Removals<C>>,
    mut changed: Local<Vec<Entity>>,
    mut unvisited: Local<Vec<Entity>>,
) {
    let has_heirs = TableRef::having::<FromAbove<C>>(world).next().is_some();
    if let Ok((mut bereft, mut orphans)) = removals.get(world) {
        changed.extend(bereft.read());
        if has_heirs {
            changed.extend(orphans.read());
        }
        orphans.clear();
    }
    find_changed::<C>(world, &mut changed);
    for &entity in &*changed {
        settle::<C>(world, entity, &mut unvisited);
    }
    reset(&mut changed);
}

/// Adds the entities whose value, parent or children have changed.
fn find_changed<C: Component>(world: &mut World, changed: &mut Vec<Entity>) {
    let (own, inherited, parent, children, prefab) = (
        world.register_component::<C>(),
        world.register_component::<FromAbove<C>>(),
        world.register_component::<ChildOf>(),
        world.register_component::<Children>(),
        world.register_component::<Prefab>(),
    );
    let window = ChangeWindow::new(world.last_change_tick(), world.change_tick());
    let owners = TableRef::with(world, own).filter(|table| table.has(children));
    let owners = owners.map(|table| (table, own));
    let heirs = TableRef::with(world, inherited).map(|table| (table, parent));
    for (table, cause) in owners.chain(heirs).filter(|it| !it.0.has(prefab)) {
        for ticks in [cause, children].map(|id| table.changed_ticks(id)) {
            window.for_each(ticks.unwrap_or_default(), |row| {
                changed.push(table.entities()[row]);
            });
        }
    }
}

/// Gives an entity what its parent has, and its descendants what it has then.
fn settle<C: Component + Copy + PartialEq>(
    world: &mut World,
    top: Entity,
    unvisited: &mut Vec<Entity>,
) {
    let Ok(found) = world.get_entity(top) else {
        return;
    };
    let parent = (found.get::<ChildOf>()).and_then(|link| world.get_entity(link.parent()).ok());
    let own = found.get::<C>().copied();
    let value = own.or_else(|| FromAbove::own_or_inherited(parent?));
    if found.contains::<Prefab>() {
        return;
    }
    unvisited.push(top);
    while let Some(next) = unvisited.pop() {
        let Ok(mut entity) = world.get_entity_mut(next) else {
            continue;
        };
        let has_changed = !entity.contains::<C>() && inherit(&mut entity, value);
        if has_changed || next == top {
            unvisited.extend(entity.get::<Children>().into_iter().flatten());
        }
    }
}

/// Returns whether the entity had another value.
fn inherit<C: Component + Copy + PartialEq>(entity: &mut EntityWorldMut, value: Option<C>) -> bool {
    match (entity.get_mut::<FromAbove<C>>(), value) {
        (None, None) => return false,
        (Some(old), Some(value)) if old.0 == value => return false,
        (Some(mut old), Some(value)) => old.0 = value,
        (None, Some(value)) => _ = entity.insert(FromAbove(value)),
        (Some(_), None) => _ = entity.remove::<FromAbove<C>>(),
    }
    true
}
