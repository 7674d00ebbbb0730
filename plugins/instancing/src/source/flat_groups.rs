//! Keeps the draw groups of 2D meshes alive, each with its proxy.
//!
//! A 2D mesh is no member of its draw group. The group lasts for as long as some rows ask for it in
//! each frame. Finding the look of every table is slow when there are hundreds of prefabs, so the
//! list of what was asked for is used again until something has changed that could alter it.

use bevy_ecs::{prelude::*, storage::TableId};
use bevy_lineage_model::internal::{PrefabEdits, Space, Surface};
use bevy_lineage_prefab::Instanced;
use bevy_lineage_support::internal::{ChangeWindow, TableRef};

use super::{
    Sources,
    runs::{self, Look},
};
use crate::batch::{bounds::MeshBounds, key::DrawGroupKey};

#[derive(Default)]
pub(crate) struct FlatGroups {
    wanted: Vec<(DrawGroupKey, Surface)>,
    edits: PrefabEdits,
    /// Whether the list has looks that are in no table of instances: those of swarms and folded parts.
    has_models: bool,
    /// The size of each table of instances at that time. Removing a component leaves no other
    /// trace.
    tables: Vec<(TableId, usize)>,
}

fn table_sizes(world: &World) -> impl Iterator<Item = (TableId, usize)> {
    TableRef::having::<Instanced>(world).map(|table| (table.id(), table.entities().len()))
}

impl FlatGroups {
    fn is_current(&self, world: &World, sources: &Sources) -> bool {
        let window = ChangeWindow::new(world.last_change_tick(), world.read_change_tick());
        let (looks, tints) = (
            &sources.resolver.flat_valued,
            &sources.resolver.styling[..2],
        );
        let has_edit = |table: TableRef| {
            let mut columns = looks
                .iter()
                .chain(tints)
                .filter_map(|&id| table.changed_ticks(id));
            columns.any(|ticks| window.any(ticks))
        };
        !self.has_models
            && !self.edits.has_news(world)
            && table_sizes(world).eq(self.tables.iter().copied())
            && !TableRef::having::<Instanced>(world).any(has_edit)
    }
}

impl Sources {
    /// `is_any_logged` tells whether an instance has come, gone or got another look in this frame.
    pub(super) fn hold_flat_groups(
        &mut self,
        world: &mut World,
        known: &mut FlatGroups,
        is_any_logged: bool,
    ) {
        if !self.draws_flat || !runs::is_needed(world, self, false) {
            return *known = FlatGroups::default();
        }
        let has_models = !self.swarms.all.is_empty() || self.models.has_flat();
        if is_any_logged || has_models || !known.is_current(world, self) {
            self.list_flat_groups(world, &mut known.wanted);
            known.has_models = has_models;
            known.edits.skip(world);
            known.tables.clear();
            known.tables.extend(table_sizes(world));
        }
        for (key, surface) in &known.wanted {
            self.groups.hold(world, key, surface);
            MeshBounds::add(world, key.mesh);
        }
    }

    fn list_flat_groups(&mut self, world: &mut World, wanted: &mut Vec<(DrawGroupKey, Surface)>) {
        wanted.clear();
        self.piles.update(world, &self.resolver);
        let mut tinted = core::mem::take(&mut self.tinted);
        runs::visit(world, self, |run| {
            if let Look::Mesh(key, surface) = run.look {
                if run.selection.rows.is_tinted() {
                    tinted.note(key.material, Space::Flat);
                }
                wanted.push((key, surface));
            }
        });
        self.tinted = tinted;
    }
}
