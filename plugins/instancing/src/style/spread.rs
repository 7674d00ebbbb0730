//! Carries a `Tint` or an `InstanceData` down to the entities below it.

use bevy_ecs::{
    prelude::*,
    system::{SystemChangeTick, SystemState},
};
use bevy_lineage_prefab::Prefab;
use bevy_lineage_support::internal::{ChangeWindow, TableRef, reset};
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

pub(crate) fn must_spread<C: Component>(
    world: &World,
    ticks: SystemChangeTick,
    (mut bereft, mut orphans): (RemovedComponents<C>, RemovedComponents<ChildOf>),
) -> bool {
    let mut has_work = !bereft.is_empty()
        || (!orphans.is_empty() && TableRef::having::<FromAbove<C>>(world).next().is_some());
    bereft.clear();
    orphans.clear();
    find_changed::<C>(world, ticks.into(), |_| has_work = true);
    has_work
}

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
    let window = ChangeWindow::new(world.last_change_tick(), world.change_tick());
    find_changed::<C>(world, window, |entity| changed.push(entity));
    for &entity in &*changed {
        settle::<C>(world, entity, &mut unvisited);
    }
    reset(&mut changed);
}

/// Visits the entities whose value, parent or children have changed.
fn find_changed<C: Component>(world: &World, window: ChangeWindow, mut visit: impl FnMut(Entity)) {
    let (own, parent, children) = (
        world.component_id::<C>(),
        world.component_id::<ChildOf>(),
        world.component_id::<Children>(),
    );
    let owners = TableRef::having::<C>(world).filter(|it| it.column::<Children>().is_some());
    let owners = owners.map(|table| (table, own));
    let heirs = TableRef::having::<FromAbove<C>>(world).map(|table| (table, parent));
    for (table, cause) in owners
        .chain(heirs)
        .filter(|it| it.0.column::<Prefab>().is_none())
    {
        for ticks in [cause, children].map(|id| table.changed_ticks(id?)) {
            window.for_each(ticks.unwrap_or_default(), |row| {
                visit(table.entities()[row])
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
