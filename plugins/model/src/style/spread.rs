//! Carries a `Tint` or an `InstanceData` down to the entities below it.

use bevy_ecs::{
    component::Mutable,
    prelude::*,
    system::{SystemChangeTick, SystemState},
};
use bevy_lineage_prefab::Prefab;
use bevy_lineage_support::internal::{ChangeWindow, TableRef, reset};
use bytemuck::TransparentWrapper;

/// A component that holds for the entities below its own too.
pub trait Spreading: Component<Mutability = Mutable> + Copy + PartialEq {
    /// What holds for an entity that has this value, below one for which `above` holds.
    fn below(self, above: Self) -> Self;
}

#[inline]
pub fn combine<C: Spreading>(own: Option<C>, above: Option<C>) -> Option<C> {
    own.zip(above)
        .map(|(own, above)| own.below(above))
        .or(own)
        .or(above)
}

/// The `C` that holds for an entity, if its ancestors make that differ from its own.
///
/// It cannot be cloned or reflected, so no copy or save takes it along.
#[derive(Component, TransparentWrapper)]
#[repr(transparent)]
pub struct FromAbove<C: Component>(pub C);

impl<C: Component + Copy> FromAbove<C> {
    pub fn own_or_inherited(entity: EntityRef) -> Option<C> {
        (entity.get::<Self>().map(|above| above.0)).or_else(|| entity.get().copied())
    }

    /// The same for each row of a table.
    pub fn column(table: TableRef<'_>) -> Option<&[C]> {
        (table.column().map(Self::peel_slice)).or_else(|| table.column())
    }
}

type Removals<C> = (
    RemovedComponents<'static, 'static, C>,
    RemovedComponents<'static, 'static, ChildOf>,
);

pub fn must_spread<C: Component>(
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

pub fn spread<C: Spreading>(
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
    let owners = TableRef::having::<C>(world)
        .filter(|it| it.column::<Children>().is_some() || it.column::<FromAbove<C>>().is_some());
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

/// Works out what holds for an entity, and for its descendants as far as that changes anything.
fn settle<C: Spreading>(world: &mut World, top: Entity, unvisited: &mut Vec<Entity>) {
    unvisited.extend(world.get::<Prefab>(top).is_none().then_some(top));
    while let Some(next) = unvisited.pop() {
        let parent = (world.get::<ChildOf>(next)).and_then(|it| world.get_entity(it.parent()).ok());
        let above = parent.and_then(FromAbove::<C>::own_or_inherited);
        let Ok(mut entity) = world.get_entity_mut(next) else {
            continue;
        };
        let own = entity.get::<C>().copied();
        let value = combine(own, above).filter(|&it| Some(it) != own);
        if inherit(&mut entity, value) || next == top {
            unvisited.extend(entity.get::<Children>().into_iter().flatten());
        }
    }
}

/// Returns whether the entity had another value.
fn inherit<C: Spreading>(entity: &mut EntityWorldMut, value: Option<C>) -> bool {
    match (entity.get_mut::<FromAbove<C>>(), value) {
        (None, None) => return false,
        (Some(old), Some(value)) if old.0 == value => return false,
        (Some(mut old), Some(value)) => old.0 = value,
        (None, Some(value)) => _ = entity.insert(FromAbove(value)),
        (Some(_), None) => {
            // Its own value holds again, which whoever reads it must hear of.
            (entity.remove::<FromAbove<C>>().get_mut::<C>())
                .iter_mut()
                .for_each(Mut::set_changed);
        }
    }
    true
}
