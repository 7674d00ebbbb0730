//! Finds the rows that look the same in 2D.

use core::ops::ControlFlow;

use bevy_camera::visibility::{NoAutoAabb, NoFrustumCulling, RenderLayers};
use bevy_ecs::{prelude::*, storage::TableId};
use bevy_lineage_model::internal::{
    Bend, Channels, Differences, Holder, Layers, Placement, Resolver, Space, Subject, Surface,
    SwarmId,
};
use bevy_lineage_prefab::{Instanced, Prefab, internal::Carrier};
use bevy_lineage_support::internal::{TableRef, settings};
use bevy_math::Affine3A;

use super::{Sources, piles::enabled_tables, rows::Rows};
use crate::{
    InstancingSettings,
    batch::key::DrawGroupKey,
    model::{Amounts, Distances, Leaf, ModelId, distances, outfits::OutfitId},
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
    Sprite(Holder),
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

    let mut walker = Walker {
        world,
        sources,
        room: settings::<InstancingSettings>(world).max_visible_meshes as usize,
        visit,
        bends: Vec::new(),
        bones: Vec::new(),
    };
    let mut has_room = true;
    let carriers = (sources.models.has_flat()).then(|| TableRef::having::<Carrier>(world));
    for table in carriers.into_iter().flatten() {
        let (entities, outfits) = (table.entities(), &sources.models.outfits);
        let content = |entity: &Entity| sources.members.content_of(*entity);
        let outfit = |entity: &Entity| outfits.of_entity(entity.index_u32());
        let (differences, mut start) = (Differences::of_table(table), 0);
        // Whether two wearers show the same at the same places.
        let are_alike = |(a, b)| {
            !outfits.has_bends(a) && !outfits.has_bends(b) && outfits.get(a) == outfits.get(b)
        };
        for run in entities.chunk_by(|a, b| {
            content(a) == content(b) && outfit(a).zip(outfit(b)).is_none_or(are_alike)
        }) {
            let rows = start..start + run.len();
            start = rows.end;
            let model = content(&run[0]).and_then(|content| content.model());
            if let Some((model, roots)) = model.zip(Rows::of_table(table, &rows)) {
                let home = Home::Table(table.id(), entities, rows.start);
                let worn = outfit(&run[0]).map(|it| (it, differences(rows.start)));
                has_room &= walker.model(model, (home, roots, 0), worn).is_continue();
            }
        }
    }
    for swarm in sources
        .swarms
        .all
        .iter()
        .filter(|it| sources.models[it.model].amounts.flat > 0)
    {
        let (home, Some(roots)) = (Home::Swarm(swarm.id), Rows::of_swarm(world, swarm.id)) else {
            continue;
        };
        let Some(outfits) = sources.swarms.outfits.get(&swarm.id) else {
            has_room &= walker
                .model(swarm.model, (home, roots, 0), None)
                .is_continue();
            continue;
        };
        let mut start = 0;
        while start < roots.len() {
            let outfit = outfits.of(start);
            let end = (start + 1..roots.len())
                .find(|&it| outfits.of(it) != outfit)
                .unwrap_or(roots.len());
            let worn = outfit.map(|it| (it, Differences::of_swarm(world, swarm.id, Some(start))));
            let model = outfit.map_or(swarm.model, |it| sources.models.outfits.model_of(it));
            has_room &= walker
                .model(model, (home, roots.cut(start..end), start as u32), worn)
                .is_continue();
            start = end;
        }
    }
    has_room
}

/// Goes through the flat leaves of models.
struct Walker<'w, F> {
    world: &'w World,
    sources: &'w Sources,
    room: usize,
    visit: F,
    bends: Vec<Bend>,
    bones: Vec<Affine3A>,
}

/// Some roots with their home, and a number that tells them from others of a swarm.
type Roots<'w> = (Home<'w>, Rows<'w>, u32);

impl<'w, F: FnMut(Run<'w>)> Walker<'w, F> {
    fn model(
        &mut self,
        id: ModelId,
        roots: Roots<'w>,
        worn: Option<(OutfitId, Differences)>,
    ) -> ControlFlow<()> {
        let (models, has_flat) = (&self.sources.models, |amounts: &Amounts| amounts.flat > 0);
        // The piles count up from zero.
        let mut number = u32::MAX.wrapping_sub(roots.2 << 12);
        let Some((outfit, differences)) = worn.filter(|_| has_flat(&models[id].amounts)) else {
            return models.walk(id, has_flat, |leaf, placement| {
                self.leaf(leaf, placement, roots, &mut number)
            });
        };
        let (model, outfit) = (&models[id], models.outfits.get(outfit));
        if let Some(rig) = &model.rig {
            models.bends_of(id, differences, &mut self.bends);
            rig.pose(
                Affine3A::IDENTITY,
                |_| Channels::default(),
                &self.bends,
                &mut self.bones,
            );
        }
        // What is worn beside the defaults is drawn after them, where both have the same z.
        outfit.worn().try_for_each(|worn| {
            let Some(leaf) = model.leaves.get(worn.garment as usize) else {
                return ControlFlow::Continue(());
            };
            let posed = model
                .rig
                .as_ref()
                .and_then(|it| it.place_of(leaf.bond, &self.bones));
            let placement = Placement {
                offset: posed.unwrap_or(leaf.offset),
                styling: outfit.styling(worn).unwrap_or(leaf.styling),
            };
            self.leaf(leaf, placement, roots, &mut number)
        })
    }

    fn leaf(
        &mut self,
        leaf: &'w Leaf,
        placement: Placement,
        (home, roots, _): Roots<'w>,
        number: &mut u32,
    ) -> ControlFlow<()> {
        let Some(subject) = leaf.is_flat.then(|| leaf.subject(self.world)).flatten() else {
            return ControlFlow::Continue(());
        };
        let Some(left) = self.room.checked_sub(roots.len().max(ROWS_PER_RUN)) else {
            return ControlFlow::Break(());
        };
        (self.room, *number) = (left, number.wrapping_sub(1));
        let parts = Selection {
            home,
            rows: roots.of_leaf(&subject, leaf, placement),
            picks: None,
            number: *number,
        };
        emit(
            &self.sources.resolver,
            &subject,
            (&leaf.layers, leaf.range),
            parts,
            &mut self.visit,
        );
        ControlFlow::Continue(())
    }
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
    if let Some((mut key, surface)) = DrawGroupKey::of(resolver, subject, Space::Flat)
        && subject.own(resolver.asked).is_none()
    {
        key.layers = Layers(layers.clone());
        if selection.any_fades() {
            let mut faded = key.clone();
            faded.settings.is_faded = true;
            emit(Look::Mesh(faded, surface.clone()));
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
