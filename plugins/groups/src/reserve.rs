//! Makes room in a table before a large spawn.
//!
//! A table that doubles its way up copies itself, and leaves half of its memory unused. Bevy
//! reserves only for a batch of a bundle *type*, and asks each type for its components once in each
//! world. So there is a pool of types, each of which comes to stand for one archetype.
#![expect(unsafe_code, reason = "bundles are an unsafe trait")]

use core::{cell::RefCell, marker::PhantomData, mem::MaybeUninit};

use bevy_ecs::{
    archetype::ArchetypeId,
    bundle::DynamicBundle,
    component::{ComponentId, Components, ComponentsRegistrator, StorageType},
    prelude::*,
    ptr::{MovingPtr, OwningPtr},
};
use bevy_platform::collections::HashMap;

/// Fewer rows than this do not repay one of the types.
const FEWEST_ROWS: usize = 256;

thread_local! {
    /// The answer for the type that Bevy is about to ask.
    static COMPONENTS: RefCell<Vec<ComponentId>> = const { RefCell::new(Vec::new()) };
}

/// The index of each archetype's type.
#[derive(Resource, Default)]
pub(crate) struct Shapes(HashMap<ArchetypeId, usize>);

enum Shape<const HIGH: u8, const LOW: u8> {}

impl<const HIGH: u8, const LOW: u8> DynamicBundle for Shape<HIGH, LOW> {
    type Effect = ();

    unsafe fn get_components(
        _: MovingPtr<'_, Self>,
        _: &mut impl FnMut(StorageType, OwningPtr<'_>),
    ) {
    }

    unsafe fn apply_effect(_: MovingPtr<'_, MaybeUninit<Self>>, _: &mut EntityWorldMut) {}
}

// SAFETY: the ids are those of an archetype of the world that asks. The type has no values, so
// nothing is ever written for them.
unsafe impl<const HIGH: u8, const LOW: u8> Bundle for Shape<HIGH, LOW> {
    fn component_ids(
        _: &mut ComponentsRegistrator,
    ) -> impl Iterator<Item = ComponentId> + use<HIGH, LOW> {
        COMPONENTS.take().into_iter()
    }

    fn get_component_ids(_: &Components) -> impl Iterator<Item = Option<ComponentId>> {
        core::iter::empty()
    }
}

/// Announces so many bundles, and has none.
struct Announcement<B>(usize, PhantomData<B>);

impl<B> Iterator for Announcement<B> {
    type Item = B;

    fn next(&mut self) -> Option<B> {
        None
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.0))
    }
}

fn announce<const HIGH: u8, const LOW: u8>(world: &mut World, rows: usize) {
    // Dropping it would give the ids back one by one.
    core::mem::forget(world.spawn_batch(Announcement::<Shape<HIGH, LOW>>(rows, PhantomData)));
}

macro_rules! pool {
    ($($high:literal)+; $lows:tt) => { [$(pool!($high, $lows)),+] };
    ($high:literal, ($($low:literal)+)) => { [$(announce::<$high, $low>),+] };
}

static POOL: [[fn(&mut World, usize); 20]; 20] = pool!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19;
    (0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19)
);

/// Makes room for `rows` more entities like this one, while the pool lasts.
pub fn reserve_like(world: &mut World, entity: Entity, rows: usize) {
    let Some(location) = world
        .entities()
        .get_spawned(entity)
        .ok()
        .filter(|_| rows >= FEWEST_ROWS)
    else {
        return;
    };
    let table = &world.storages().tables[location.table_id];
    if table.capacity() - table.entity_count() as usize >= rows {
        return;
    }
    let shapes = &mut world.resource_mut::<Shapes>().into_inner().0;
    let index = shapes
        .get(&location.archetype_id)
        .copied()
        .unwrap_or(shapes.len());
    if let Some(announce) = POOL.as_flattened().get(index) {
        shapes.insert(location.archetype_id, index);
        COMPONENTS.set(
            world.archetypes()[location.archetype_id]
                .components()
                .to_vec(),
        );
        // Bevy takes ids for the batch. Giving unused ones back can hand the same out twice, so it
        // gets them from an allocator that is thrown away.
        let allocator = core::mem::take(world.entity_allocator_mut());
        announce(world, rows);
        *world.entity_allocator_mut() = allocator;
    }
}
