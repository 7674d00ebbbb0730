//! The rows that this frame's transforms are read from: one set for each table, and one for each
//! swarm.

use alloc::sync::Arc;

use bevy_camera::visibility::InheritedVisibility;
use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_model::internal::Space;
use bevy_lineage_prefab::{Instanced, Prefab};
use bevy_lineage_support::internal::{BLOCK, ChangeWindow, TableRef};
use bevy_mesh::MeshTag;
use bevy_transform::components::GlobalTransform;

use super::seats::{Owner, Seat};
use crate::{
    model::outfits::{OutfitId, Outfits},
    source::{Sources, rows::Rows, swarm_outfits::SwarmOutfits},
};

/// A missing column has no ticks.
#[derive(Clone, Copy)]
pub(super) struct Ticks<'w> {
    /// Of the transforms, the visibilities and the tags.
    pub(super) slot: [&'w [Tick]; 3],
    /// Of the tints, the data and the glows.
    pub(super) styling: [&'w [Tick]; 3],
    pub(super) playback: [&'w [Tick]; 1],
}

/// What tells which rows have changed.
pub(super) enum Changes<'w> {
    Ticks(Ticks<'w>),
    /// For each block of a swarm's members.
    Blocks(Arc<Vec<bool>>),
    All,
    None,
}

pub(super) struct Input<'w> {
    pub(super) rows: Rows<'w>,
    pub(super) source: u32,
    /// Empty for a swarm.
    pub(super) entities: &'w [Entity],
    /// Those of a swarm's members.
    outfits: Option<&'w SwarmOutfits>,
    pub(super) changes: Changes<'w>,
}

impl Input<'_> {
    /// `seats` are those of its source.
    #[inline(always)]
    pub(super) fn seat(&self, seats: &[Seat], row: usize) -> Seat {
        let entity = self.entities.get(row);
        Seat::at(
            seats,
            entity.map_or(row as u32, |entity| entity.index_u32()),
        )
    }
}

pub(super) struct Inputs<'w> {
    /// The tables by their id, and then the swarms by their source.
    all: Vec<Option<Input<'w>>>,
    tables: usize,
    outfits: Option<&'w Outfits>,
    pub(super) window: ChangeWindow,
}

impl<'w> Inputs<'w> {
    pub(super) fn new(memory: Vec<Option<Input<'w>>>, window: ChangeWindow) -> Self {
        Self {
            all: memory,
            tables: 0,
            outfits: None,
            window,
        }
    }

    pub(super) fn into_memory(self) -> Vec<Option<Input<'w>>> {
        self.all
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Input<'w>> {
        self.all.iter().flatten()
    }

    fn insert(&mut self, index: usize, input: Input<'w>) {
        if self.all.len() <= index {
            self.all.resize_with(index + 1, || None);
        }
        self.all[index] = Some(input);
    }

    pub(super) fn add_tables(&mut self, world: &'w World, sources: &'w Sources) {
        let resolver = &sources.resolver;
        self.outfits = Some(&sources.models.outfits);
        let watched = [
            world.component_id::<GlobalTransform>(),
            world.component_id::<InheritedVisibility>(),
            world.component_id::<MeshTag>(),
        ];
        let prefab = world.component_id::<Prefab>();
        for table in TableRef::having::<Instanced>(world) {
            if prefab.is_some_and(|id| table.has(id))
                || resolver.is_meshless(world, table, Space::Solid)
            {
                continue;
            }
            let entities = table.entities();
            if let Some(rows) = Rows::of_table(table, &(0..entities.len())) {
                let ticks = watched.map(|id| id.and_then(|id| table.changed_ticks(id)));
                let [tint, tint_above, data, data_above, glow, glow_above] =
                    resolver.styling.map(|id| table.changed_ticks(id));
                let styling = [
                    tint.or(tint_above),
                    data.or(data_above),
                    glow.or(glow_above),
                ];
                let input = Input {
                    rows,
                    source: Owner::ENTITIES,
                    entities,
                    outfits: None,
                    changes: Changes::Ticks(Ticks {
                        slot: ticks.map(Option::unwrap_or_default),
                        styling: styling.map(Option::unwrap_or_default),
                        playback: [table.changed_ticks(resolver.playback).unwrap_or_default()],
                    }),
                };
                let id = world.entity(entities[0]).location().table_id;
                self.insert(id.as_usize(), input);
            }
        }
        self.tables = self.all.len();
    }

    pub(super) fn add_swarm(
        &mut self,
        source: u32,
        (rows, outfits): (Rows<'w>, Option<&'w SwarmOutfits>),
        changes: Changes<'w>,
    ) {
        let input = Input {
            rows,
            source,
            entities: &[],
            outfits,
            changes,
        };
        self.insert(self.tables + source as usize, input);
    }

    #[inline]
    pub(super) fn outfit_of(&self, owner: Owner) -> Option<OutfitId> {
        if owner.source == Owner::ENTITIES {
            return self.outfits?.of_entity(owner.index);
        }
        let input = self
            .all
            .get(self.tables + owner.source as usize)?
            .as_ref()?;
        input.outfits?.of(owner.index as usize)
    }

    /// The input and the row of an owner.
    #[inline]
    pub(super) fn find(&self, world: &World, owner: Owner) -> Option<(&Input<'w>, usize)> {
        if owner.source != Owner::ENTITIES {
            let input = self.all.get(self.tables + owner.source as usize)?;
            return Some((input.as_ref()?, owner.index as usize));
        }
        let entities = world.entities();
        let entity = entities.resolve_from_index(Entity::from_raw_u32(owner.index)?.index());
        let location = entities.get_spawned(entity).ok()?;
        let input = self.all[..self.tables].get(location.table_id.as_usize())?;
        Some((input.as_ref()?, location.table_row.index()))
    }

    /// Whether the transform of a row has changed in this frame.
    pub(super) fn moved(&self, input: &Input, row: usize) -> bool {
        match input.changes {
            Changes::Ticks(ticks) => self.window.contains(ticks.slot[0][row]),
            Changes::Blocks(ref changed) => changed[row / BLOCK],
            Changes::All => true,
            Changes::None => false,
        }
    }
}
