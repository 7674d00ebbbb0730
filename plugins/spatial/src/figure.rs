//! What is in the box of an entry: its own outline, and the parts that it carries.

use alloc::sync::{Arc, Weak};

use bevy_asset::UntypedAssetId;
use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_model::internal::{
    Channels, Context, Differences, FADING_ROOM, Folding, Motion, Overlay, Override, Overrides,
    Playback, Span, TrackId,
    boxes::{Extent, longest_side, merge},
    is_dressed,
};
use bevy_lineage_prefab::{
    Prefab,
    internal::{Carrier, users_of},
};
use bevy_lineage_support::internal::{Registry, reset};
use bevy_math::{Affine3A, Vec3A, bounding::Aabb3d};
use bevy_platform::collections::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::{
    body::{Bodies, Body, Key, Piece, Stance, prefabs_of},
    cells::Owner,
    entries::Entries,
    outline::{Outline, Outlines},
    skins::Joints,
    wearers::Wearers,
};

pub(crate) type FigureId = u32;

/// The key of a playback's bounds. `None` is for something that has no playback.
pub(crate) type Playing = Option<u64>;

pub(crate) fn playing(playback: Option<&Playback>) -> Playing {
    playback.map(Playback::bounds_key)
}

/// What decides the bounds of a playback.
pub(crate) enum Played {
    Motions(SmallVec<[Arc<Motion>; 2]>),
    /// With its key.
    Mixed(u64, Vec<(TrackId, Span)>),
}

impl Played {
    fn of(playback: Option<&Playback>) -> Self {
        match playback {
            Some(it) if it.is_mixed() => Self::Mixed(it.bounds_key(), it.spans()),
            _ => Self::Motions(
                playback
                    .into_iter()
                    .flat_map(Playback::motions)
                    .cloned()
                    .collect(),
            ),
        }
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        matches!(self, Self::Motions(all) if all.is_empty())
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FigureKey {
    pub(crate) base: Entity,
    pub(crate) outline: Outline,
    pub(crate) carrier: Option<Carrier>,
    /// Whether each of its entries is among the [`Wearers`].
    pub(crate) is_dressed: bool,
    /// Those of a prefab that is too large for that.
    pub(crate) overrides: Overrides,
    /// What it lays over the parts that it carries.
    pub(crate) overlay: Overlay,
    pub(crate) playing: Playing,
}

impl FigureKey {
    fn parts(&self) -> Option<Folding> {
        Some(Folding::Carried {
            base: self.base,
            carrier: self.carrier.clone()?,
            is_played: self.playing.is_some(),
        })
    }

    /// The same for something with some differences from its prefab.
    pub(crate) fn differing(mut self, world: &World, differences: Differences) -> Self {
        self.is_dressed = self.carrier.is_some() && is_dressed(world, self.base, differences);
        if !self.is_dressed && self.carrier.is_some() {
            self.overrides = differences.overrides.iter().cloned().collect();
        }
        self
    }
}

struct Figure {
    body: Option<Arc<Body>>,
    played: Played,
    /// The base's outline when the key was made. If it changes, the entries need other keys.
    base_outline: Outline,
    is_empty: bool,
    /// Whether it has a hold from [`Figures::keep`].
    is_kept: bool,
}

/// A body with the box that it keeps to in each motion. It outlasts its figures, since a character
/// that changes its clip leaves one figure for another.
struct KnownBody {
    body: Arc<Body>,
    covers: Vec<(Weak<Motion>, Option<Aabb3d>)>,
}

pub(crate) struct Figures {
    pub(crate) outlines: Outlines,
    all: Registry<FigureKey, Figure>,
    /// Indexed by figure. They are read for every entry that moves, so they are kept apart.
    extents: Vec<Extent>,
    covered: HashMap<Key, KnownBody>,
    pub(crate) wearers: Wearers,
    bodies: Bodies,
}

impl Figures {
    pub(crate) fn new(world: &mut World) -> Self {
        Self {
            outlines: Outlines::new(world),
            all: Registry::default(),
            extents: Vec::new(),
            covered: HashMap::new(),
            wearers: Wearers::default(),
            bodies: Bodies::default(),
        }
    }

    /// Each call of this or of [`Self::hold`] needs one of [`Self::release`].
    pub(crate) fn acquire(
        &mut self,
        world: &World,
        key: &FigureKey,
        playback: Option<&Playback>,
    ) -> FigureId {
        if let Some(id) = self.all.find(key) {
            self.hold(id);
            return id;
        }
        let id = self.all.acquire(key, || Figure {
            body: None,
            played: Played::of(playback),
            base_outline: self.outlines.of_part(world, key.base, &[]),
            is_empty: true,
            is_kept: false,
        });
        self.extents.resize(self.all.id_limit(), Extent::POINT);
        self.measure(world, id);
        id
    }

    pub(crate) fn hold(&mut self, id: FigureId) {
        self.all.hold(id);
    }

    pub(crate) fn release(&mut self, id: FigureId) {
        if let Some(FigureKey { overrides, .. }) = self.all.release(id).map(|it| it.key)
            && !overrides.is_empty()
        {
            // The figures of one set of overrides are all that its bodies are for.
            (self.covered)
                .retain(|key, it| key.1.overrides.is_empty() || Arc::strong_count(&it.body) > 2);
            self.bodies.forget_unused();
        }
    }

    /// Gives the owner of an entry its outfit, or takes that away. [`Self::measure_wearers`] follows.
    #[inline]
    pub(crate) fn dress<'a>(
        &mut self,
        world: &World,
        owner: Owner,
        id: FigureId,
        differences: impl FnOnce() -> Differences<'a>,
    ) {
        match Some(&self.all[id].key)
            .filter(|it| it.is_dressed)
            .and_then(FigureKey::parts)
        {
            Some(parts) => {
                _ = (self.wearers).dress((world, &self.outlines), owner, parts, differences())
            }
            None => self.wearers.undress(owner),
        }
    }

    /// Gives the entries that have been dressed or bent their boxes. `place_of` tells where each is.
    pub(crate) fn measure_wearers(
        &mut self,
        world: &World,
        entries: &mut Entries,
        place_of: impl Fn(Owner) -> Option<Affine3A>,
    ) {
        self.wearers.refresh(world, &mut self.outlines);
        let mut unmeasured = core::mem::take(&mut self.wearers.unmeasured);
        for &owner in &unmeasured {
            if let Some((id, place)) = entries.figure_of(owner).zip(place_of(owner))
                && let Some(extent) = (self.wearers).measure(
                    owner,
                    &self.all[id].value.played,
                    self.all[id].key.outline.bounds(),
                )
            {
                entries.shift(owner, extent.at(&place));
            }
        }
        reset(&mut unmeasured);
        self.wearers.unmeasured = unmeasured;
    }

    /// In place of [`Self::release`], for an empty figure whose entity gets no entry. The figure
    /// stays until it is outdated, so that an edit or an asset that fills it is noticed.
    pub(crate) fn keep(&mut self, id: FigureId) {
        if core::mem::replace(&mut self.all[id].value.is_kept, true) {
            self.release(id);
        }
    }

    /// A point for a figure that is empty.
    #[inline(always)]
    pub(crate) fn extent(&self, id: FigureId) -> &Extent {
        &self.extents[id as usize]
    }

    pub(crate) fn key(&self, id: FigureId) -> &FigureKey {
        &self.all[id].key
    }

    /// Whether it has no mesh and no sprite.
    pub(crate) fn is_empty(&self, id: FigureId) -> bool {
        self.all[id].value.is_empty
    }

    /// Finds a figure's body and its extent. Returns whether that extent is another than before.
    fn measure(&mut self, world: &World, id: FigureId) -> bool {
        let entry = &mut self.all[id];
        let (key, figure) = (&entry.key, &mut entry.value);
        let mut bounds = key.outline.bounds();
        if let Some(parts) = key.parts().filter(|_| !key.is_dressed) {
            let known = self
                .covered
                .entry((parts, Context::default().with_overrides(&key.overrides)))
                .or_insert_with_key(|parts| KnownBody {
                    body: self.bodies.get(world, &mut self.outlines, parts.clone()),
                    covers: Vec::new(),
                });
            bounds = merged(bounds.into_iter().chain(known.cover(&figure.played)));
            figure.body = Some(known.body.clone());
        }
        let extent = bounds.as_ref().map_or(Extent::POINT, Extent::around);
        let was_empty =
            core::mem::replace(&mut figure.is_empty, bounds.is_none() && !key.is_dressed);
        core::mem::replace(&mut self.extents[id as usize], extent) != extent
            || was_empty != figure.is_empty
    }

    /// Follows the edits of some prefabs and assets. Returns the bases whose instances must be
    /// entered again.
    pub(crate) fn follow(
        &mut self,
        world: &World,
        mut edited: EntityHashSet,
        assets: &HashSet<UntypedAssetId>,
    ) -> EntityHashSet {
        if !assets.is_empty() {
            edited.extend(users_of(world, self.bodies.using(assets)));
        }
        let is_current = |node| !edited.contains(&node) && world.get::<Prefab>(node).is_some();
        self.bodies.retain(is_current);
        self.covered
            .retain(|key, _| prefabs_of(key).all(is_current));

        let mut outdated = EntityHashSet::new();
        self.wearers.follow(is_current, assets, &mut outdated);
        for id in self.all.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            let entry = &mut self.all[id];
            let (base, seen) = (entry.key.base, &mut entry.value.base_outline);
            // An outline that an instance has of its own can be read only from that instance.
            let mut is_outdated = entry.key.outline != *seen && entry.key.outline.uses_any(assets);
            let mut attached = entry
                .key
                .overrides
                .iter()
                .filter_map(Override::attached_prefab);
            if !is_current(base) || !attached.all(is_current) || seen.uses_any(assets) {
                let outline = self.outlines.of_part(world, base, &[]);
                is_outdated |= *seen != outline;
                *seen = outline;
                is_outdated |= self.measure(world, id);
            }
            if is_outdated {
                outdated.insert(base);
            }
            let is_done = is_outdated || world.get::<Prefab>(base).is_none();
            if is_done && core::mem::take(&mut self.all[id].value.is_kept) {
                self.release(id);
            }
        }
        outdated
    }

    /// Visits a figure's own piece, and then those of its body, as [`Body::walk`] does.
    pub(crate) fn walk(
        &self,
        (id, owner): (FigureId, Owner),
        (place, is_shown, joints): (Affine3A, bool, Option<Joints>),
        sample: &dyn Fn(TrackId) -> Channels,
        enter: &dyn Fn(&Aabb3d) -> bool,
        visit: &mut dyn FnMut(&Piece),
    ) {
        let (key, figure) = (&self.all[id].key, &self.all[id].value);
        if let Some(own) = key.outline.bounds() {
            visit(&Piece {
                part: key.base,
                overrides: &[],
                is_own: true,
                outline: &key.outline,
                place,
                bounds: (joints.as_ref().and_then(Joints::bounds))
                    .unwrap_or_else(|| Extent::around(&own).at(&place)),
                joints,
                is_shown,
                overlay: &Overlay::default(),
            });
        }
        let worn = key
            .is_dressed
            .then(|| self.wearers.body_of(owner))
            .flatten();
        let (worn, attire) = worn.unzip();
        if let Some(body) = worn.or(figure.body.as_deref()) {
            let overlay = &key.overlay;
            body.walk(
                &Stance {
                    place,
                    is_shown,
                    overlay,
                    sample,
                    attire,
                },
                enter,
                visit,
            );
        }
    }
}

fn merged(boxes: impl Iterator<Item = Aabb3d>) -> Option<Aabb3d> {
    boxes.reduce(|a, b| merge(&a, &b))
}

impl KnownBody {
    /// The box that the body keeps to while it plays some motions, or rests.
    fn cover(&mut self, played: &Played) -> Option<Aabb3d> {
        let at_rest = self.body.bounds(&|_| Channels::default(), None);
        if played.is_at_rest() || !self.body.is_posed() {
            return at_rest;
        }
        let motions = match played {
            Played::Motions(motions) => motions,
            Played::Mixed(_, spans) => {
                let each = self.body.cover_each(None, spans).into_iter().flatten();
                return merged(each.chain(at_rest));
            }
        };
        let each = motions.iter().filter_map(|it| self.cover_of(it));
        let all = merged(each.chain(at_rest))?;
        let room = Vec3A::splat(longest_side(&all) * FADING_ROOM);
        Some(Aabb3d {
            min: all.min - room,
            max: all.max + room,
        })
    }

    fn cover_of(&mut self, motion: &Arc<Motion>) -> Option<Aabb3d> {
        self.covers.retain(|(old, _)| old.strong_count() > 0);
        let weak = Arc::downgrade(motion);
        if let Some((_, known)) = self.covers.iter().find(|(old, _)| old.ptr_eq(&weak)) {
            return *known;
        }
        let each = motion.measured_times();
        let cover = merged(
            each.filter_map(|time| self.body.bounds(&|track| motion.sample(track, time), None)),
        );
        self.covers.push((weak, cover));
        cover
    }
}
