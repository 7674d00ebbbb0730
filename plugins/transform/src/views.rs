//! Finds the tables that take part in propagation.

use core::cell::UnsafeCell;

use bevy_ecs::{
    archetype::Archetype, change_detection::Tick, component::ComponentId,
    entity_disabling::DefaultQueryFilters, prelude::*, storage::TableId, system::SystemParam,
};
use bevy_lineage_groups::internal::{GroupKey, MarkerPool};
use bevy_lineage_support::internal::recycle;
use bevy_transform::components::{GlobalTransform, Transform};

use crate::access::TransformTables;

pub(crate) const NO_VIEW: u32 = u32::MAX;

/// All that is needed to find the views.
#[derive(SystemParam)]
pub(crate) struct Scene<'w> {
    pub(crate) tables: TransformTables<'w>,
    markers: Res<'w, MarkerPool>,
    filters: Option<Res<'w, DefaultQueryFilters>>,
}

/// A table with transforms.
pub(crate) struct View<'w> {
    pub(crate) id: TableId,
    /// The depth of all its rows. Without it, rows are reached through their parents' `Children`.
    pub(crate) level: Option<usize>,
    pub(crate) depth_marker: Option<ComponentId>,
    /// The parent of all its rows, if they are grouped.
    pub(crate) parent: Option<Entity>,
    /// Whether a sweep looks at every row's parent, and not only at changed rows.
    pub(crate) pull: bool,
    /// The rows that a sparse-set component disables.
    hidden_rows: u32,
    pub(crate) entities: &'w [Entity],
    pub(crate) locals: &'w [Transform],
    pub(crate) local_ticks: &'w [Tick],
    pub(crate) child_of: Option<&'w [ChildOf]>,
    pub(crate) children: Option<&'w [Children]>,
    pub(crate) globals: &'w [UnsafeCell<GlobalTransform>],
    pub(crate) global_ticks: &'w [UnsafeCell<Tick>],
}

/// Memory that is kept between runs.
#[derive(Default)]
pub(crate) struct ViewIndex {
    pub(crate) of_archetype: Vec<u32>,
    of_table: Vec<u32>,
}

/// Room for views, which themselves borrow from the world.
pub(crate) type SpareViews = Vec<[u64; size_of::<View>() / size_of::<u64>()]>;

impl<'w> View<'w> {
    pub(crate) fn has_hidden_rows(&self) -> bool {
        self.hidden_rows > 0
    }

    fn new(scene: &'w Scene, archetype: &Archetype) -> Option<Self> {
        let columns = scene.tables.columns(archetype.table_id())?;
        let mut view = Self {
            id: archetype.table_id(),
            level: columns.child_of.is_none().then_some(0),
            depth_marker: None,
            parent: None,
            pull: false,
            hidden_rows: columns.entities.len() as u32,
            entities: columns.entities,
            locals: columns.locals,
            local_ticks: columns.local_ticks,
            child_of: columns.child_of,
            children: columns.children,
            globals: columns.globals,
            global_ticks: columns.global_ticks,
        };
        for (marker, key) in scene.markers.of(archetype) {
            match key {
                GroupKey::Depth(depth) => {
                    view.depth_marker = Some(marker);
                    view.level = view.level.or(Some(depth.into()));
                }
                GroupKey::Parent(parent) => view.parent = Some(parent),
                GroupKey::Base(_) => {}
            }
        }
        Some(view)
    }

    /// One for each table that has enabled entities with both transforms.
    pub(crate) fn collect(scene: &'w Scene, index: &mut ViewIndex, spare: SpareViews) -> Vec<Self> {
        let (filters, local) = (scene.filters.as_deref(), scene.tables.ids.local);
        let hidden = |archetype: &Archetype| {
            filters.is_some_and(|filters| filters.disabling_ids().any(|id| archetype.contains(id)))
        };
        index.of_archetype.clear();
        index.of_table.clear();

        let mut views: Vec<View> = recycle(spare);
        for archetype in scene.tables.archetypes().iter() {
            let mut found = NO_VIEW;
            if !archetype.is_empty() && archetype.contains(local) && !hidden(archetype) {
                let table = archetype.table_id().as_usize();
                if index.of_table.len() <= table {
                    index.of_table.resize(table + 1, NO_VIEW);
                }
                let slot = &mut index.of_table[table];
                if *slot == NO_VIEW
                    && let Some(view) = Self::new(scene, archetype)
                {
                    *slot = views.len() as u32;
                    views.push(view);
                }
                found = *slot;
            }
            if found != NO_VIEW {
                views[found as usize].hidden_rows -= archetype.len();
            }
            index.of_archetype.push(found);
        }
        for view in views.iter_mut().filter(|view| view.has_hidden_rows()) {
            view.level = None;
        }
        views
    }
}
