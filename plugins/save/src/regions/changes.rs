//! Keeps the ledger up to date: which roots have come, gone, moved or changed.

use core::any::TypeId;

use bevy_ecs::{
    archetype::ArchetypeId,
    change_detection::{CheckChangeTicks, Tick},
    component::ComponentId,
    entity::EntityHashSet,
    lifecycle::RemovedComponentEntity,
    message::MessageCursor,
    prelude::*,
};
use bevy_lineage_asset::internal::is_outlined;
use bevy_lineage_format::internal::{Origin, origin_of_component};
use bevy_lineage_model::internal::{Overrides, ReflectSavedAs};
use bevy_lineage_prefab::{
    Prefab, Unfolded,
    internal::{Directive, is_derived},
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, changed_tick, for_each_changed};
use bevy_platform::collections::HashMap;
use bevy_transform::components::Transform;

use super::{
    Persistent, RegionLoader, RegionSettings,
    grid::EVERYWHERE,
    ledger::{Ledger, root_of},
};
use crate::SaveSettings;

/// What a component has to do with the text of its entity.
#[derive(Clone, Copy, PartialEq)]
enum Bearing {
    None,
    /// It is a part of the outline.
    Outline,
    /// It is written, except where the plugins have put it there.
    Value,
    /// Its text changes though nothing writes it.
    Running,
}

#[derive(Default)]
pub(super) struct Watch {
    /// When the roots were last placed, and when their changes were last looked for.
    seen: [Option<Tick>; 2],
    removals: Vec<MessageCursor<RemovedComponentEntity>>,
    bearings: HashMap<(ArchetypeId, ComponentId), Bearing>,
    /// Those that `bearings` go by.
    settings: SaveSettings,
    /// The roots with a loader in them.
    travellers: EntityHashSet,
}

fn bearing_of(
    world: &World,
    settings: &SaveSettings,
    entity: EntityRef,
    id: ComponentId,
) -> Bearing {
    let info = world.components().get_info(id);
    let Some((info, type_id)) = info.and_then(|it| Some((it, it.type_id()?))) else {
        return Bearing::None;
    };
    let registry = world.resource::<AppTypeRegistry>().read();
    let outline = [
        TypeId::of::<Children>(),
        TypeId::of::<Overrides>(),
        TypeId::of::<Unfolded>(),
    ];
    if settings.leaves_out(type_id) {
        Bearing::None
    } else if is_outlined(info) || outline.contains(&type_id) || Directive::of(world, id).is_some()
    {
        Bearing::Outline
    } else if matches!(
        origin_of_component(world, &registry, entity, info),
        Origin::Derived
    ) {
        Bearing::None
    } else if registry.get_type_data::<ReflectSavedAs>(type_id).is_some() {
        Bearing::Running
    } else {
        Bearing::Value
    }
}

impl Watch {
    pub(super) fn check_ticks(&mut self, check: CheckChangeTicks) {
        self.seen
            .iter_mut()
            .flatten()
            .for_each(|it| _ = it.check_tick(check));
    }

    fn window(&mut self, world: &World, which: usize) -> Option<ChangeWindow> {
        let now = world.read_change_tick();
        self.seen[which]
            .replace(now)
            .map(|seen| ChangeWindow::new(seen, now))
    }

    fn bearing(&mut self, world: &World, entity: EntityRef, id: ComponentId) -> Bearing {
        *(self.bearings.entry((entity.location().archetype_id, id)))
            .or_insert_with(|| bearing_of(world, &self.settings, entity, id))
    }

    fn review(
        &self,
        world: &World,
        (ledger, grid): (&mut Ledger, &RegionSettings),
        entity: Entity,
    ) {
        if root_of(world, entity) != Some(entity) {
            return ledger.remove(entity);
        }
        let place = world
            .get::<Transform>(entity)
            .filter(|_| !self.travellers.contains(&entity));
        ledger.place(
            entity,
            place.map_or(EVERYWHERE, |it| grid.cell_at(it.translation)),
        );
    }

    /// A removal leaves no tick, and Bevy tells of it for two frames only.
    pub(super) fn read_removals(
        &mut self,
        world: &World,
        ledger: &mut Ledger,
        grid: &RegionSettings,
    ) {
        let placing = [
            world.component_id::<Persistent>(),
            world.component_id::<ChildOf>(),
            world.component_id::<Transform>(),
        ];
        let mut cursors = core::mem::take(&mut self.removals);
        cursors.resize_with(
            world.components().len().max(cursors.len()),
            Default::default,
        );
        for (&id, messages) in world.removed_components().iter() {
            for entity in cursors[id.index()]
                .read(messages)
                .cloned()
                .map(Entity::from)
            {
                if placing.contains(&Some(id))
                    && (ledger.contains(entity) || placing[1] == Some(id))
                {
                    self.review(world, (ledger, grid), entity);
                }
                if let Ok(found) = world.get_entity(entity)
                    && self.bearing(world, found, id) != Bearing::None
                    && let Some(root) = root_of(world, entity)
                {
                    ledger.loosen(root);
                }
            }
        }
        self.removals = cursors;
    }

    /// Puts each root into the region that it stands in.
    pub(super) fn place_roots(
        &mut self,
        world: &mut World,
        ledger: &mut Ledger,
        grid: &RegionSettings,
    ) {
        self.read_removals(world, ledger, grid);
        let loaders = TableRef::having::<RegionLoader>(world).flat_map(TableRef::entities);
        let travellers = loaders.filter_map(|&it| root_of(world, it)).collect();
        let before = core::mem::replace(&mut self.travellers, travellers);
        for &root in before.iter().chain(&self.travellers) {
            self.review(world, (ledger, grid), root);
        }
        let window = self.window(world, 0);
        let [child_of, watched @ ..] = [
            world.component_id::<ChildOf>(),
            world.component_id::<Persistent>(),
            world.component_id::<Transform>(),
        ];
        for table in persistent_tables(world) {
            let places = table
                .column::<Transform>()
                .filter(|_| !child_of.is_some_and(|id| table.has(id)));
            let mut place = |row: usize| match (table.entities()[row], places) {
                (root, Some(all)) if !self.travellers.contains(&root) => {
                    ledger.place(root, grid.cell_at(all[row].translation))
                }
                (entity, _) => self.review(world, (ledger, grid), entity),
            };
            let Some(window) = window else {
                (0..table.entities().len()).for_each(place);
                continue;
            };
            let columns = watched.into_iter().chain([child_of]).flatten();
            (columns.filter_map(|id| table.changed_ticks(id)))
                .for_each(|ticks| window.for_each(ticks, &mut place));
        }
        world.increment_change_tick();
    }

    /// Loosens each root that has changed since its page was written or loaded.
    pub(super) fn find_changes(
        &mut self,
        world: &mut World,
        ledger: &mut Ledger,
        grid: &RegionSettings,
    ) {
        self.place_roots(world, ledger, grid);
        self.review_untold(world, ledger, grid);
        let (window, now) = (self.window(world, 1), world.read_change_tick());
        let mut is_all_changed = false;
        if self.settings != *SaveSettings::of(world) {
            is_all_changed = window.is_some();
            (self.settings, self.bearings) = (SaveSettings::of(world).into_owned(), HashMap::new());
        }
        let marks = [
            world.component_id::<Persistent>(),
            world.component_id::<ChildOf>(),
        ];
        let has_pages = ledger.regions.values().any(|it| !it.pages.is_empty());
        for archetype in world.archetypes().iter().filter(|_| has_pages) {
            let is_concerned = marks.into_iter().flatten().any(|id| archetype.contains(id));
            let Some(first) = archetype.entities().first().filter(|_| is_concerned) else {
                continue;
            };
            for id in archetype.iter_components() {
                let bearing = self.bearing(world, world.entity(first.id()), id);
                let is_certain = is_all_changed || bearing == Bearing::Running;
                if bearing == Bearing::None {
                    continue;
                }
                for_each_changed(
                    world,
                    archetype,
                    id,
                    window.filter(|_| !is_certain),
                    |entity| {
                        let is_later = |since| {
                            changed_tick(world, entity, id)
                                .is_some_and(|it| it.is_newer_than(since, now))
                        };
                        // Most are roots, which spares the walk upwards.
                        if let Some(root) = Some(entity)
                            .filter(|&it| ledger.contains(it))
                            .or_else(|| root_of(world, entity))
                            && let Some(page) = ledger.page_of(root)
                            && (is_certain || is_later(page.since))
                            && !(bearing == Bearing::Value && is_derived(world, entity, id))
                        {
                            ledger.loosen(root);
                        }
                    },
                );
            }
        }
        world.increment_change_tick();
    }

    /// Finds the roots of which no tick tells: those whose ancestors have changed, and those that
    /// a refresh has made `Persistent`.
    fn review_untold(&self, world: &World, ledger: &mut Ledger, grid: &RegionSettings) {
        let (child_of, mut count) = (world.component_id::<ChildOf>(), 0);
        for table in persistent_tables(world) {
            if !child_of.is_some_and(|id| table.has(id)) {
                count += table.entities().len();
                continue;
            }
            for &entity in table.entities() {
                self.review(world, (ledger, grid), entity);
                count += usize::from(ledger.contains(entity));
            }
        }
        if count != ledger.count {
            let all = persistent_tables(world).flat_map(TableRef::entities);
            all.for_each(|&it| self.review(world, (ledger, grid), it));
        }
    }
}

fn persistent_tables(world: &World) -> impl Iterator<Item = TableRef<'_>> {
    let prefab = world.component_id::<Prefab>();
    TableRef::having::<Persistent>(world).filter(move |it| !prefab.is_some_and(|id| it.has(id)))
}
