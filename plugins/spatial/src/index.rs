//! Keeps the index in step with the world.

use bevy_camera::{
    primitives::Aabb,
    visibility::{NoAutoAabb, RenderLayers, VisibilityRange},
};
use bevy_ecs::{
    archetype::ArchetypeId, change_detection::Tick, component::ComponentId, prelude::*,
};
use bevy_lineage_model::{
    AtlasIndex, PartOffsets,
    internal::{
        Differences, HandedBends, Overlaid, Overlay, Overrides, Playback, PrefabEdits,
        boxes::merge, ids_of, read_log,
    },
};
use bevy_lineage_prefab::{
    InstanceRoot, Instanced, Standalone,
    internal::{
        Carrier, base_of, group_of, instances_in_groups,
        looks::{InstancedLog, LogReader},
    },
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, reset, with_wide_vectors};
use bevy_mesh::{Mesh2d, Mesh3d, skinning::SkinnedMesh};
use bevy_platform::collections::HashMap;
use bevy_sprite::{Anchor, Sprite};
use bevy_transform::components::GlobalTransform;

use crate::{
    cells::Owner,
    entries::Entries,
    figure::{FigureId, FigureKey, Figures, Playing, playing},
    skins::UnfoldedSkins,
    swarms::Swarms,
    view::View,
};

/// Entities that agree in this have the same figure, unless they own a part of their outline.
type Likeness = (ArchetypeId, Entity, Option<Carrier>, Playing);

#[derive(Resource)]
pub(crate) struct Index {
    pub(crate) entries: Entries,
    pub(crate) figures: Figures,
    /// By entity index: whose the entry is.
    pub(crate) entities: Vec<Entity>,
    /// Only rays meet the members of swarms, so they are entered once there is a ray cast.
    pub(crate) swarms: Option<Swarms>,
    pub(crate) skins: UnfoldedSkins,
    /// One for each active camera.
    pub(crate) views: Vec<View>,
    /// The components by which an entity has an outline or an overlay of its own.
    individual: Vec<ComponentId>,
    /// The components whose values decide an entity's figure.
    valued: Vec<ComponentId>,
    /// The components that only move some parts.
    bending: Vec<ComponentId>,
    log: LogReader,
    /// The entities to enter again.
    touched: Vec<Entity>,
    /// The figures that have been found in this update, each with one hold on it.
    found: HashMap<Likeness, Option<FigureId>>,
    followed_at: Tick,
    edits: PrefabEdits,
}

pub(crate) fn follow(world: &mut World) {
    world.try_resource_scope(|world, mut index: Mut<Index>| {
        index.follow_prefabs(world);
        let window = index.next_window(world);
        (world.resource_mut::<InstancedLog>()).take(index.log, &mut index.touched);
        index.find_edited(world, window);
        index.enter_touched(world);
        index.follow_moves(world, window);
        index.finish(world, window);
    });
}

impl Index {
    /// Makes the index if there is none.
    pub(crate) fn wake(world: &mut World, with_swarms: bool) {
        if !world.contains_resource::<Self>() {
            let mut index = Self::new(world);
            let window = index.next_window(world);
            index.enter_touched(world);
            index.finish(world, window);
            world.insert_resource(index);
        }
        if with_swarms && !world.resource::<Self>().has_swarms() {
            world.resource_scope(|world, mut index: Mut<Self>| {
                index.swarms = Some(Swarms::default());
                index.finish(world, ChangeWindow::new(Tick::new(0), Tick::new(0)));
            });
        }
    }

    pub(crate) fn has_swarms(&self) -> bool {
        self.swarms.is_some()
    }

    fn new(world: &mut World) -> Self {
        type Individual = (
            Mesh3d,
            Mesh2d,
            Sprite,
            Anchor,
            AtlasIndex,
            VisibilityRange,
            RenderLayers,
            Overlaid,
            Overrides,
        );
        let mut individual = ids_of::<Individual>(world);
        let valued = [
            individual.clone(),
            ids_of::<(Carrier, Aabb, SkinnedMesh)>(world),
        ]
        .concat();
        let bending = ids_of::<(PartOffsets, HandedBends)>(world);
        individual.extend(ids_of::<NoAutoAabb>(world).iter().chain(&bending));
        let present = [
            valued.clone(),
            bending.clone(),
            ids_of::<(
                NoAutoAabb,
                GlobalTransform,
                InstanceRoot,
                Standalone,
                Playback,
            )>(world),
        ]
        .concat();
        let replaced = ids_of::<ChildOf>(world);
        let instances = TableRef::having::<Instanced>(world).flat_map(TableRef::entities);
        Self {
            touched: instances.copied().collect(),
            entries: Entries::default(),
            figures: Figures::new(world),
            entities: Vec::new(),
            swarms: None,
            skins: UnfoldedSkins::default(),
            views: Vec::new(),
            individual,
            bending,
            valued,
            log: read_log(world, &present, &replaced),
            found: HashMap::new(),
            followed_at: world.change_tick(),
            edits: PrefabEdits::default(),
        }
    }

    fn next_window(&mut self, world: &mut World) -> ChangeWindow {
        let now = world.increment_change_tick();
        ChangeWindow::new(core::mem::replace(&mut self.followed_at, now), now)
    }

    fn follow_prefabs(&mut self, world: &mut World) {
        let assets = self.figures.outlines.changed_assets(world);
        if !self.edits.has_news(world) && assets.is_empty() {
            return;
        }
        if !assets.is_empty() {
            self.skins = UnfoldedSkins::default();
        }
        let edited = self.edits.read(world);
        let outdated = self.figures.follow(world, edited, &assets);
        if !outdated.is_empty() {
            self.touched.extend(instances_in_groups(world, &outdated));
            (self.swarms.iter_mut()).for_each(|swarms| swarms.outdate(&outdated));
        }
    }

    /// Adds the entities that own a part of their figure and have changed it.
    fn find_edited(&mut self, world: &World, window: ChangeWindow) {
        let playback = world.component_id::<Playback>();
        for table in TableRef::having::<Instanced>(world) {
            for ticks in self.valued.iter().filter_map(|&id| table.changed_ticks(id)) {
                window.for_each(ticks, |row| self.touched.push(table.entities()[row]));
            }
            // Most changes of a playback are to its weights or times, and leave its bounds as they are.
            let ticks = playback.and_then(|id| table.changed_ticks(id));
            if let Some((ticks, playbacks)) = ticks.zip(table.column::<Playback>()) {
                window.for_each(ticks, |row| {
                    let entity = table.entities()[row];
                    let figure = self.entries.figure_of(Owner::entity(entity.index_u32()));
                    let known = figure.map(|it| self.figures.key(it).playing);
                    if known != Some(playing(Some(&playbacks[row]))) {
                        self.touched.push(entity);
                    }
                });
            }
        }
    }

    fn enter_touched(&mut self, world: &World) {
        let mut touched = core::mem::take(&mut self.touched);
        touched.iter().for_each(|&entity| self.enter(world, entity));
        reset(&mut touched);
        self.touched = touched;
        for figure in self.found.drain().filter_map(|(_, figure)| figure) {
            self.figures.release(figure);
        }
    }

    /// Gives an entity the entry that it should have now, or takes its entry away.
    fn enter(&mut self, world: &World, entity: Entity) {
        let (owner, index) = (
            Owner::entity(entity.index_u32()),
            entity.index_u32() as usize,
        );
        self.skins.forget(entity);
        let old = if let Some((figure, place)) = self.describe(world, entity) {
            if self.entities.len() <= index {
                self.entities.resize(index + 1, Entity::PLACEHOLDER);
            }
            self.entities[index] = entity;
            (self.figures).dress(world, owner, figure, || {
                Differences::of(world.entity(entity))
            });
            let bounds = self.figures.extent(figure).at(&place.affine());
            self.entries.set(owner, figure, bounds)
        } else if self.entities.get(index) == Some(&entity) {
            self.figures.wearers.undress(owner);
            self.entries.remove(owner)
        } else {
            None
        };
        old.into_iter().for_each(|old| self.figures.release(old));
    }

    /// An entity's figure, with a hold on it, and its place. `None` if it gets no entry.
    fn describe<'w>(
        &mut self,
        world: &'w World,
        entity: Entity,
    ) -> Option<(FigureId, &'w GlobalTransform)> {
        let found = world.get_entity(entity).ok()?;
        let (place, base, archetype) = (
            found.get()?,
            group_of(world, base_of(world, entity)?),
            found.archetype(),
        );
        let likeness = (
            archetype.id(),
            base,
            found.get().cloned(),
            playing(found.get()),
        );
        let figure = if let Some(&known) = self.found.get(&likeness) {
            known.inspect(|&figure| self.figures.hold(figure))?
        } else {
            let figure = self.acquire_figure(world, found, base);
            if !self.individual.iter().any(|&id| archetype.contains(id)) {
                figure.inspect(|&figure| self.figures.hold(figure));
                self.found.insert(likeness, figure);
            }
            figure?
        };
        let is_inner_part = || {
            let parent = found.get::<ChildOf>().map(ChildOf::parent);
            !found.contains::<InstanceRoot>()
                && !found.contains::<Standalone>()
                && parent.is_some_and(|it| world.get::<Instanced>(it).is_some())
        };
        if self.figures.is_empty(figure) && is_inner_part() {
            self.figures.keep(figure);
            return None;
        }
        Some((figure, place))
    }

    fn acquire_figure(
        &mut self,
        world: &World,
        entity: EntityRef,
        base: Entity,
    ) -> Option<FigureId> {
        let outlines = &mut self.figures.outlines;
        let subject = outlines.resolver.instance(world, entity.id())?;
        let carrier = entity.get::<Carrier>().cloned();
        let overlay = carrier
            .as_ref()
            .map(|_| Overlay::below(world, &outlines.resolver, entity.id()));
        let key = FigureKey {
            base,
            outline: outlines.outline(&subject),
            carrier,
            is_dressed: false,
            overrides: Overrides::default(),
            overlay: Overlay {
                tag: None,
                ..overlay.unwrap_or_default()
            },
            playing: playing(entity.get()),
        };
        let key = key.differing(world, Differences::of(entity));
        Some(self.figures.acquire(world, &key, entity.get()))
    }

    fn follow_moves(&mut self, world: &World, window: ChangeWindow) {
        let id = world.component_id::<GlobalTransform>();
        for table in TableRef::having::<Instanced>(world) {
            let ticks = id.and_then(|id| table.changed_ticks(id));
            let Some((ticks, places)) = ticks.zip(table.column::<GlobalTransform>()) else {
                continue;
            };
            let entities = table.entities();
            if table.column::<Overrides>().is_some() || self.bending.iter().any(|&id| table.has(id))
            {
                self.follow_wearers(world, table, (ticks, places), window);
                continue;
            }
            with_wide_vectors(
                #[inline(always)]
                || {
                    window.for_each(ticks, |row| {
                        let owner = Owner::entity(entities[row].index_u32());
                        if let Some(figure) = self.entries.figure_of(owner) {
                            let bounds = self.figures.extent(figure).at(&places[row].affine());
                            self.entries.shift(owner, bounds);
                        }
                    });
                },
            );
        }
    }

    /// The same for a table whose rows may each have their own box.
    fn follow_wearers(
        &mut self,
        world: &World,
        table: TableRef,
        (ticks, places): (&[Tick], &[GlobalTransform]),
        window: ChangeWindow,
    ) {
        let (entities, figures) = (table.entities(), &mut self.figures);
        let owner = |row: usize| Owner::entity(entities[row].index_u32());
        for ticks in self
            .bending
            .iter()
            .filter_map(|&id| table.changed_ticks(id))
        {
            window.for_each(ticks, |row| {
                (figures.wearers).bend(
                    world,
                    owner(row),
                    Differences::of(world.entity(entities[row])),
                );
            });
        }
        window.for_each(ticks, |row| {
            if let Some(figure) = self.entries.figure_of(owner(row)) {
                let extent = figures
                    .wearers
                    .extent(owner(row))
                    .unwrap_or(figures.extent(figure));
                self.entries
                    .shift(owner(row), extent.at(&places[row].affine()));
            }
        });
    }

    /// A skinned mesh is where its joints are, wherever its own entity is.
    fn follow_joints(&mut self, world: &World) {
        let is_instance = |table: &TableRef| table.column::<Instanced>().is_some();
        for table in TableRef::having::<SkinnedMesh>(world).filter(is_instance) {
            let skins = table.column::<SkinnedMesh>().unwrap_or_default();
            for (&entity, skin) in table.entities().iter().zip(skins) {
                let owner = Owner::entity(entity.index_u32());
                let Some(figure) = self.entries.figure_of(owner) else {
                    continue;
                };
                let key = self.figures.key(figure);
                let Some(mut bounds) = self.skins.pose(world, (entity, skin), &key.outline) else {
                    continue;
                };
                if key.carrier.is_some()
                    && let Some(place) = world.get::<GlobalTransform>(entity)
                {
                    let extent = self
                        .figures
                        .wearers
                        .extent(owner)
                        .unwrap_or(self.figures.extent(figure));
                    bounds = merge(&bounds, &extent.at(&place.affine()));
                }
                self.entries.shift(owner, bounds);
            }
        }
    }

    fn finish(&mut self, world: &World, window: ChangeWindow) {
        if let Some(swarms) = &mut self.swarms {
            swarms.follow(world, window, &mut self.entries, &mut self.figures);
        }
        (self.figures).measure_wearers(world, &mut self.entries, |owner| {
            Some(
                match self.swarms.as_ref().and_then(|it| it.get(owner.source)) {
                    Some((_, swarm)) => {
                        swarm.transforms.get(owner.index as usize)?.compute_affine()
                    }
                    None => world
                        .get::<GlobalTransform>(self.entities[owner.index as usize])?
                        .affine(),
                },
            )
        });
        self.follow_joints(world);
        self.entries.settle();
        self.views.clear();
        self.views.extend(View::all(world));
    }
}
