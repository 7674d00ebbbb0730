//! Finds the rows that look the same in 2D.

use core::ops::ControlFlow;

use bevy_camera::visibility::{NoAutoAabb, NoFrustumCulling, RenderLayers};
use bevy_ecs::{prelude::*, storage::TableId};
use bevy_lineage_model::internal::{Layers, Resolver, Space, Subject, Surface, SwarmId};
use bevy_lineage_prefab::{Instanced, Prefab, internal::Carrier};
use bevy_lineage_support::internal::{TableRef, settings};

use super::{Sources, piles::enabled_tables, rows::Rows};
use crate::{
    InstancingSettings,
    batch::key::DrawGroupKey,
    model::{Amounts, Distances, ModelId, distances},
};

/// A run takes about as much memory as this many rows, however few it has.
const ROWS_PER_RUN: usize = 4;

/// What a run is drawn with.
#[expect(
    clippy::large_enum_variant,
    reason = "a run is used at once, and never stored"
)]
pub(crate) enum Look {
    /// The holder of the sprite.
    Sprite(Entity),
    /// It shows only those of the rows that are as faded as the key says.
    Mesh(DrawGroupKey, Surface),
}

/// Where the rows of a run are stored.
#[derive(Clone, Copy)]
pub(crate) enum Home<'w> {
    /// With the entities of the whole table, and the row at which the run starts.
    Table(TableId, &'w [Entity], usize),
    Swarm(SwarmId),
}

/// Some rows, whatever they show.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'w> {
    pub(crate) home: Home<'w>,
    pub(crate) rows: Rows<'w>,
    /// The numbers of the rows that are meant, unless all are.
    pub(crate) picks: Option<&'w [u32]>,
    /// Tells it from the others of its home from frame to frame: the number of a pile, or of a
    /// part.
    pub(crate) number: u32,
}

impl Selection<'_> {
    pub(crate) fn len(&self) -> usize {
        self.picks.map_or(self.rows.len(), <[u32]>::len)
    }

    /// The row at a position, from 0 to the length.
    #[inline]
    pub(crate) fn row(&self, position: usize) -> usize {
        self.picks
            .map_or(position, |picks| picks[position] as usize)
    }

    fn any_fades(&self) -> bool {
        match self.picks {
            Some(picks) if !self.rows.tints.is_same() => {
                picks.iter().any(|&row| self.rows.fades(row as usize))
            }
            _ => self.rows.any_fades(),
        }
    }

    pub(crate) fn chunks(self, size: usize) -> impl Iterator<Item = Self> {
        (0..self.len()).step_by(size).map(move |start| {
            let (positions, mut chunk) = (start..self.len().min(start + size), self);
            if let Some(picks) = self.picks {
                chunk.picks = Some(&picks[positions]);
                return chunk;
            }
            chunk.rows = self.rows.cut(positions);
            if let Home::Table(.., first) = &mut chunk.home {
                *first += start;
            }
            chunk
        })
    }
}

pub(crate) struct Run<'w> {
    pub(crate) look: Look,
    pub(crate) layers: &'w RenderLayers,
    pub(crate) range: Option<Distances>,
    pub(crate) selection: Selection<'w>,
    /// `false` if the size of the mesh or the sprite does not tell where it is drawn.
    pub(crate) is_culled: bool,
}

/// Whether a prefab or an instance has a 2D mesh, or with `sprites` either kind of look.
pub(crate) fn is_needed(world: &World, sources: &Sources, sprites: bool) -> bool {
    let is_ours = |table: TableRef| {
        let ids = [
            world.component_id::<Prefab>(),
            world.component_id::<Instanced>(),
        ];
        ids.into_iter().flatten().any(|id| table.has(id))
    };
    let resolver = &sources.resolver;
    let looks =
        core::iter::once(resolver.mesh(Space::Flat)).chain(sprites.then_some(resolver.sprite));
    looks.flat_map(|id| TableRef::with(world, id)).any(is_ours)
}

/// Visits all that is drawn, in an order that changes only when entities come, go or change tables.
/// The piles must be up to date.
///
/// Returns `false` if it has left folded parts out, because there is no room for so many.
pub(crate) fn visit<'w>(
    world: &'w World,
    sources: &'w Sources,
    mut visit: impl FnMut(Run<'w>),
) -> bool {
    visit_entities(world, sources, &mut visit);

    let mut room = settings::<InstancingSettings>(world).max_visible_meshes as usize;
    let mut visit_model = |model: ModelId, home: Home<'w>, roots: Rows<'w>| {
        let has_flat = |amounts: &Amounts| amounts.flat > 0;
        // The piles count up from zero.
        let mut number = u32::MAX;
        sources.models.walk(model, has_flat, |leaf, placement| {
            if !leaf.is_flat {
                return ControlFlow::Continue(());
            }
            let Some(subject) = Subject::part(world, leaf.node) else {
                return ControlFlow::Continue(());
            };
            let Some(left) = room.checked_sub(roots.len().max(ROWS_PER_RUN)) else {
                return ControlFlow::Break(());
            };
            (room, number) = (left, number - 1);
            let parts = Selection {
                home,
                rows: roots.of_leaf(&subject, leaf, placement),
                picks: None,
                number,
            };
            emit(
                &sources.resolver,
                &subject,
                (&leaf.layers, leaf.range),
                parts,
                &mut visit,
            );
            ControlFlow::Continue(())
        })
    };
    let mut has_room = true;
    let carriers = sources
        .models
        .has_flat()
        .then(|| TableRef::having::<Carrier>(world));
    for table in carriers.into_iter().flatten() {
        let content = |entity: &Entity| sources.members.content_of(*entity);
        let mut start = 0;
        for run in table.entities().chunk_by(|a, b| content(a) == content(b)) {
            let rows = start..start + run.len();
            start = rows.end;
            let model = content(&run[0]).and_then(|content| content.model());
            if let Some((model, roots)) = model.zip(Rows::of_table(table, &rows)) {
                has_room &= visit_model(
                    model,
                    Home::Table(table.id(), table.entities(), rows.start),
                    roots,
                )
                .is_continue();
            }
        }
    }
    for swarm in &sources.swarms.all {
        if let Some(roots) = Rows::of_swarm(world, swarm.id) {
            has_room &= visit_model(swarm.model, Home::Swarm(swarm.id), roots).is_continue();
        }
    }
    has_room
}

fn emit<'w>(
    resolver: &Resolver,
    subject: &Subject<'w>,
    (layers, range): (&'w RenderLayers, Option<Distances>),
    selection: Selection<'w>,
    visit: &mut impl FnMut(Run<'w>),
) {
    let is_culled =
        subject.get::<NoFrustumCulling>().is_none() && subject.get::<NoAutoAabb>().is_none();
    let mut emit = |look| {
        visit(Run {
            look,
            layers,
            range,
            selection,
            is_culled,
        });
    };
    if let Some(holder) = resolver.sprite(subject) {
        emit(Look::Sprite(holder));
    }
    if let Some((mut key, surface)) = DrawGroupKey::of(resolver, subject, Space::Flat) {
        key.layers = Layers(layers.clone());
        if selection.any_fades() {
            let mut faded = key.clone();
            faded.settings.is_faded = true;
            emit(Look::Mesh(faded, surface));
        }
        emit(Look::Mesh(key, surface));
    }
}

/// Visits the looks that entities have themselves.
fn visit_entities<'w>(world: &'w World, sources: &'w Sources, visit: &mut impl FnMut(Run<'w>)) {
    let resolver = &sources.resolver;
    for table in enabled_tables(world) {
        let mut visit_pile = |number, rows: core::ops::Range<usize>, first: usize, picks| {
            if let Some(subject) = resolver.instance(world, table.entities()[first])
                && let Some(columns) = Rows::of_table(table, &rows)
            {
                let pile = Selection {
                    home: Home::Table(table.id(), table.entities(), rows.start),
                    rows: columns,
                    picks,
                    number,
                };
                let range = resolver.range_of(&subject).map(distances);
                emit(resolver, &subject, (subject.layers(), range), pile, visit);
            }
        };
        let all = 0..table.entities().len();
        let Some(sorted) = sources.piles.of(table) else {
            visit_pile(0, all, 0, None);
            continue;
        };
        for (number, picks) in sorted.piles() {
            let (first, last) = (picks[0] as usize, picks[picks.len() - 1] as usize);
            if last - first + 1 == picks.len() {
                visit_pile(number, first..last + 1, first, None);
            } else {
                visit_pile(number, all.clone(), first, Some(picks));
            }
        }
    }
}
