//! Keeps track of the entities into which `UnfoldedNearby` parts are folded.

use alloc::sync::Arc;

use bevy_ecs::{
    entity::EntityHashMap, entity_disabling::DefaultQueryFilters, prelude::*, world::DeferredWorld,
};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_model::internal::{Overrides, PrefabEdits};
use bevy_lineage_prefab::internal::{
    Carrier, base_of, is_part,
    nearby::{CarriesNearby, nests_prefab},
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, observe_directly, reset};
use bevy_math::{Affine3A, Vec3A};
use bevy_transform::components::GlobalTransform;

use super::{
    Seeker,
    grid::Grid,
    routes::{Route, Walk},
};

/// A part to bring: its carrier, the origins that lead to it, and how far it is from a seeker.
pub(super) type Wanted = (Entity, Vec<Entity>, f32);

#[derive(Resource, Default)]
pub(super) struct Carriers {
    /// It is made when there is a first seeker.
    grid: Option<Grid>,
    routes: EntityHashMap<Arc<Route>>,
    edits: PrefabEdits,
    /// The entities that are to be put into the grid, once transforms have reached them.
    unplaced: Vec<Entity>,
}

/// `None` for an entity that transforms have not reached yet.
fn place_of(world: &World, entity: Entity) -> Option<Affine3A> {
    let place = world
        .get_entity(entity)
        .ok()?
        .get_ref::<GlobalTransform>()?;
    (place.last_changed() != place.added()).then(|| place.affine())
}

/// Where the innermost instance is that an entity belongs to.
pub(super) fn anchor_of(world: &World, entity: Entity) -> Option<Vec3A> {
    let is_anchor = |&it: &Entity| {
        !is_part(world, it) || base_of(world, it).is_some_and(|it| nests_prefab(world, it))
    };
    let anchor = core::iter::once(entity)
        .chain(ancestors(world, entity))
        .find(is_anchor)?;
    Some(place_of(world, anchor)?.translation)
}

impl Carriers {
    pub(super) fn init(world: &mut World) {
        world.init_resource::<Self>();
        observe_directly(
            world,
            &[],
            |event: On<Add, CarriesNearby>, mut world: DeferredWorld| {
                let mut carriers = world.resource_mut::<Self>();
                if carriers.grid.is_some() {
                    carriers.unplaced.push(event.entity);
                }
            },
        );
        observe_directly(
            world,
            &[],
            |event: On<Remove, CarriesNearby>, mut world: DeferredWorld| {
                if let Some(grid) = &mut world.resource_mut::<Self>().grid {
                    grid.remove(event.entity);
                }
            },
        );
    }

    /// Follows what has moved within `window`. `radius` is that of the largest seeker.
    pub(super) fn follow(&mut self, world: &mut World, window: ChangeWindow, radius: Option<f32>) {
        let mut is_outdated = false;
        for prefab in self.edits.read(world) {
            let old = self
                .routes
                .remove(&prefab)
                .map(|it| it.reach(&Affine3A::IDENTITY));
            is_outdated |=
                old.is_some_and(|old| self.route(world, prefab).reach(&Affine3A::IDENTITY) > old);
        }
        let radius = radius.map(|it| it.clamp(0.01, 1e9));
        if let Some(radius) =
            radius.filter(|&it| !self.grid.as_ref().is_some_and(|grid| grid.suits(it)))
        {
            (self.grid, is_outdated) = (Some(Grid::new(radius)), true);
        }

        let mut moved = core::mem::take(&mut self.unplaced);
        let columns = [
            world.component_id::<GlobalTransform>(),
            world.component_id::<Overrides>(),
        ];
        for table in TableRef::having::<CarriesNearby>(world).filter(|_| self.grid.is_some()) {
            if is_outdated {
                moved.extend(table.entities());
                continue;
            }
            for ticks in columns.iter().filter_map(|&id| table.changed_ticks(id?)) {
                window.for_each(ticks, |row| moved.push(table.entities()[row]));
            }
        }
        // One that has no place yet is met again when it gets one.
        moved.iter().for_each(|&it| _ = self.place(world, it));
        reset(&mut moved);
        self.unplaced = moved;
    }

    fn route(&mut self, world: &World, prefab: Entity) -> &Arc<Route> {
        self.routes
            .entry(prefab)
            .or_insert_with(|| Route::of(world, prefab))
    }

    /// Puts an entity into the grid, as a ball that holds the anchors of its parts.
    fn place(&mut self, world: &World, entity: Entity) -> Option<()> {
        world.get::<CarriesNearby>(entity)?;
        let (place, anchor) = (place_of(world, entity)?, anchor_of(world, entity)?);
        let route = self.route(world, base_of(world, entity)?);
        let mut radius = route
            .reach(&place)
            .map_or(0.0, |it| it + anchor.distance(place.translation));
        let overrides = Overrides::of(world, entity);
        if !overrides.is_empty() {
            // With nothing near, a walk meets just the parts that are moved, and their siblings.
            let gap = |center, reach: f32| {
                radius = radius.max(anchor.distance(center) + reach);
                None
            };
            let mut walk = Walk {
                overrides,
                carries: |_| true,
                gap,
                found: Vec::new(),
            };
            walk.follow(route, (place, None), &mut Vec::new());
        }
        self.grid.as_mut()?.insert(entity, anchor, radius);
        Some(())
    }

    /// Adds the folded parts that are near a seeker.
    pub(super) fn find_wanted(&mut self, world: &World, seeker: Seeker, wanted: &mut Vec<Wanted>) {
        let Some(grid) = self.grid.take() else {
            return;
        };
        grid.touching(seeker.center, seeker.radius, |it| {
            _ = self.look_into(world, it, seeker, wanted)
        });
        self.grid = Some(grid);
    }

    fn look_into(
        &mut self,
        world: &World,
        entity: Entity,
        seeker: Seeker,
        wanted: &mut Vec<Wanted>,
    ) -> Option<()> {
        let found = world.get_entity(entity).ok()?;
        let mut disabling = world.resource::<DefaultQueryFilters>().disabling_ids();
        let carrier = found
            .get::<Carrier>()
            .filter(|_| !disabling.any(|id| found.contains_id(id)))?;
        let route = self.route(world, base_of(world, entity)?);
        route.any_branch(|it| carrier.carries(it)).then_some(())?;
        let mut walk = Walk {
            overrides: Overrides::of(world, entity),
            carries: |origin| carrier.carries(origin),
            gap: |center, radius| seeker.gap(center, radius),
            found: Vec::new(),
        };
        let gap = seeker.gap(anchor_of(world, entity)?, 0.0);
        walk.follow(route, (place_of(world, entity)?, gap), &mut Vec::new());
        wanted.extend(
            walk.found
                .into_iter()
                .map(|(origins, gap)| (entity, origins, gap)),
        );
        Some(())
    }
}
