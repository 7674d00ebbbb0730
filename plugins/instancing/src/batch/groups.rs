//! The registry of draw groups and their proxies.
//!
//! A draw group begins when something first asks for its key, and ends when it has neither an
//! entity nor a model left. Only the render world can tell whether a custom material is blended, or
//! a mesh is morphed. So a new draw group starts with a guess, and gets the render world's
//! *verdict* a frame later.

use bevy_asset::{Handle, UntypedAssetId};
use bevy_camera::visibility::VisibilityRange;
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Space, Surface};
use bevy_lineage_support::internal::{Entry, Registry};
use bevy_mesh::Mesh;

use super::{
    fallback::{Reason, has_joints},
    key::DrawGroupKey,
    proxy,
};
use crate::looks::is_sorted;

pub(crate) type DrawGroupId = u32;

#[derive(Default)]
pub(crate) struct DrawGroup {
    pub(crate) proxy: Option<Entity>,
    /// The 3D entities in it.
    pub(crate) members: usize,
    /// The models that have a leaf in it.
    users: usize,
    /// Why its members are drawn as stock entities, if they are.
    pub(crate) fallback: Option<Reason>,
    /// What the render world has found, or what is assumed until it has.
    verdict: Verdict,
    /// Whether its members may have to be sorted, for which the CPU must keep their places.
    pub(crate) may_be_sorted: bool,
    /// The draw groups of its levels of detail.
    levels: Vec<DrawGroupId>,
    /// The next level of detail, with its error.
    pub(crate) coarser: Option<(DrawGroupId, f32)>,
    /// In [`DrawGroups::standard`].
    standard: Option<u32>,
    /// Whether it lasts through this frame without members.
    is_held: bool,
    /// Whether it is in [`DrawGroups::changed`].
    is_changed: bool,
    /// Whether the render world has heard of it.
    pub(crate) is_extracted: bool,
}

/// A simplified mesh, and how far its surface may be from the original.
pub(crate) struct Level {
    pub(crate) mesh: Handle<Mesh>,
    pub(crate) error: f32,
}

/// What only the render world can tell of any mesh and material.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub(crate) is_deformed: bool,
    pub(crate) is_sorted: bool,
}

/// How many there are of each, in 3D.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) drawn_members: usize,
    pub(crate) fallen_back_members: usize,
}

#[derive(Default)]
pub(crate) struct DrawGroups {
    all: Registry<DrawGroupKey, DrawGroup>,
    /// Whether each `StandardMaterial` in use is sorted. That can be told without waiting a frame
    /// for the render world.
    standard: Registry<UntypedAssetId, bool>,
    /// The draw groups that have a proxy for their range.
    fading: Vec<DrawGroupId>,
    /// The draw groups that may have lost their last user.
    maybe_unused: Vec<DrawGroupId>,
    /// The draw groups whose reason to fall back may have changed.
    doubted: Vec<DrawGroupId>,
    /// The 3D draw groups that have begun, ended or got other bounds since the last extraction.
    changed: Vec<DrawGroupId>,
    /// Pairs of draw groups: meshes have gone from the first to the second in this frame.
    successions: Vec<[DrawGroupId; 2]>,
    device_falls_short: bool,
    has_wireframes: bool,
    pub(crate) totals: Totals,
}

impl DrawGroups {
    pub(crate) fn get(&self, id: DrawGroupId) -> Option<&Entry<DrawGroupKey, DrawGroup>> {
        self.all.get(id)
    }

    pub(crate) fn iter(
        &self,
    ) -> impl Iterator<Item = (DrawGroupId, &Entry<DrawGroupKey, DrawGroup>)> {
        self.all.iter()
    }

    /// How many 3D draw groups we draw, without their levels of detail.
    pub(crate) fn drawn_count(&self) -> usize {
        let is_drawn = |group: &Entry<DrawGroupKey, DrawGroup>| {
            group.key.space == Space::Solid
                && !group.key.settings.is_level
                && group.value.fallback.is_none()
        };
        self.all.iter().filter(|group| is_drawn(group.1)).count()
    }

    pub(crate) fn proxy_of(&self, key: &DrawGroupKey) -> Option<Entity> {
        self.all[self.all.find(key)?].value.proxy
    }

    pub(crate) fn fallback(&self, id: DrawGroupId) -> Option<Reason> {
        self.all[id].value.fallback
    }

    /// Finds or starts the draw group of a key. It lasts through this frame, and then for as long
    /// as it has members or users.
    pub(crate) fn hold(
        &mut self,
        world: &mut World,
        key: &DrawGroupKey,
        surface: &Surface,
    ) -> DrawGroupId {
        let id = (self.all.find(key)).unwrap_or_else(|| self.start(world, key));
        let group = &mut self.all[id].value;
        if core::mem::replace(&mut group.is_held, true) {
            return id;
        }
        self.maybe_unused.push(id);
        let is_intact = |proxy| proxy::is_flat_intact(world, proxy, key);
        if key.space == Space::Flat && !group.proxy.is_some_and(is_intact) {
            let proxy = proxy::spawn_flat(world, key, surface);
            despawn(world, group.proxy.replace(proxy));
        }
        id
    }

    /// Finds or starts the draw group of a merged mesh, with its coarser levels. It needs a user.
    #[cfg(feature = "simplifier")]
    pub(crate) fn of_merged(
        &mut self,
        world: &mut World,
        key: &DrawGroupKey,
        levels: &[Level],
    ) -> DrawGroupId {
        self.all.find(key).unwrap_or_else(|| {
            let id = self.start(world, key);
            self.set_levels(world, id, levels);
            id
        })
    }

    fn start(&mut self, world: &mut World, key: &DrawGroupKey) -> DrawGroupId {
        let id = self.all.acquire(key, DrawGroup::default);
        if key.space == Space::Flat {
            return id;
        }
        let group = &mut self.all[id].value;
        if let Some(range) = key.settings.fading_range() {
            group.proxy = Some(proxy::spawn_range(world, range));
            self.fading.push(id);
        }
        group.verdict = Verdict {
            is_deformed: !key.settings.is_skinned && has_joints(world, key.mesh),
            is_sorted: true,
        };
        let material = key.material.asset;
        group.standard =
            is_sorted(world, material).map(|it| self.standard.acquire(&material, || it));
        self.judge(id);
        self.review_sorting(id);
        self.mark_changed(id);
        id
    }

    pub(crate) fn add_member(&mut self, id: DrawGroupId) {
        self.all[id].value.members += 1;
        *self.members_like(id) += 1;
    }

    pub(crate) fn remove_member(&mut self, id: DrawGroupId) {
        *self.members_like(id) -= 1;
        let group = &mut self.all[id].value;
        group.members -= 1;
        if group.members == 0 {
            self.maybe_unused.push(id);
        }
    }

    pub(crate) fn add_user(&mut self, id: DrawGroupId) {
        self.all[id].value.users += 1;
    }

    pub(crate) fn remove_user(&mut self, id: DrawGroupId) {
        self.all[id].value.users -= 1;
        self.maybe_unused.push(id);
    }

    fn members_like(&mut self, id: DrawGroupId) -> &mut usize {
        match self.fallback(id) {
            Some(_) => &mut self.totals.fallen_back_members,
            None => &mut self.totals.drawn_members,
        }
    }

    /// Links a draw group to the levels of detail of its mesh, in place of those that it had.
    pub(crate) fn set_levels(&mut self, world: &mut World, id: DrawGroupId, levels: &[Level]) {
        let (mut finer, mut ids) = (id, Vec::new());
        for level in levels {
            let key = self.all[id].key.of_level(level.mesh.id());
            let next = (self.all.find(&key)).unwrap_or_else(|| self.start(world, &key));
            self.add_user(next);
            self.all[finer].value.coarser = Some((next, level.error));
            ids.push(next);
            finer = next;
        }
        self.all[finer].value.coarser = None;
        for old in core::mem::replace(&mut self.all[id].value.levels, ids) {
            self.remove_user(old);
        }
        self.mark_changed(id);
    }

    /// Settles whether a 3D draw group falls back. Returns whether the answer has changed.
    fn judge(&mut self, id: DrawGroupId) -> bool {
        let Entry { key, value, .. } = &self.all[id];
        let fallback = [
            (key.settings.is_asked, Reason::Asked),
            (key.settings.is_individual, Reason::Individual),
            (value.verdict.is_deformed, Reason::Deformed),
            (self.device_falls_short, Reason::Device),
            (self.has_wireframes, Reason::Wireframes),
        ]
        .into_iter()
        .find_map(|(applies, reason)| applies.then_some(reason));
        let (before, members) = (value.fallback, value.members);
        *self.members_like(id) -= members;
        self.all[id].value.fallback = fallback;
        *self.members_like(id) += members;
        fallback != before
    }

    fn review_sorting(&mut self, id: DrawGroupId) {
        let Entry { key, value, .. } = &mut self.all[id];
        let by_material =
            (value.standard).map_or(value.verdict.is_sorted, |it| self.standard[it].value);
        let may_be_sorted = by_material || key.settings.is_faded;
        if core::mem::replace(&mut value.may_be_sorted, may_be_sorted) != may_be_sorted {
            self.mark_changed(id);
        }
    }

    /// Whether any draw group may have to be judged or ended, or has lost its proxy.
    pub(crate) fn has_work(&self, world: &World) -> bool {
        let has_range = |proxy| world.get::<VisibilityRange>(proxy).is_some();
        !self.doubted.is_empty()
            || !self.maybe_unused.is_empty()
            || (self.fading.iter()).any(|&id| !self.all[id].value.proxy.is_some_and(has_range))
    }

    /// Brings back the proxies of ranges that have been despawned.
    pub(crate) fn restore_proxies(&mut self, world: &mut World) {
        for &id in &self.fading {
            let Entry { key, value, .. } = &mut self.all[id];
            let held = (value.proxy).and_then(|proxy| world.get::<VisibilityRange>(proxy));
            if let Some(range) = &key.settings.range
                && held.is_none()
            {
                let proxy = proxy::spawn_range(world, range);
                despawn(world, value.proxy.replace(proxy));
                // The new proxy is extracted with the draw group.
                value.is_changed = true;
                self.changed.push(id);
            }
        }
    }

    /// Looks at the `StandardMaterial`s that have been loaded or edited.
    pub(crate) fn follow_materials(
        &mut self,
        world: &World,
        materials: impl Iterator<Item = UntypedAssetId>,
    ) {
        let mut has_turned = false;
        for material in materials {
            if let Some(standard) = self.standard.find(&material)
                && let Some(is_sorted) = is_sorted(world, material)
            {
                has_turned |=
                    core::mem::replace(&mut self.standard[standard].value, is_sorted) != is_sorted;
            }
        }
        if has_turned {
            (self.solid_ids().into_iter()).for_each(|id| self.review_sorting(id));
        }
    }

    /// Returns, in order, the draw groups that must be drawn another way.
    pub(crate) fn review(&mut self) -> Vec<DrawGroupId> {
        let mut doubted = core::mem::take(&mut self.doubted);
        doubted.retain(|&id| self.judge(id));
        doubted.sort_unstable();
        doubted
    }

    /// Ends the draw groups that nothing uses and that were not held. Returns whether any has
    /// ended.
    pub(crate) fn end_unused(&mut self, world: &mut World) -> bool {
        let before = self.all.len();
        let mut candidates = core::mem::take(&mut self.maybe_unused);
        candidates.sort_unstable();
        candidates.dedup();
        candidates.retain(|&id| {
            // A level of detail may be listed again after it has ended.
            if self.all.get(id).is_none() {
                return false;
            }
            let group = &mut self.all[id].value;
            let was_held = core::mem::take(&mut group.is_held);
            if group.members + group.users > 0 {
                return false;
            }
            if !was_held {
                self.end(world, id);
            }
            was_held
        });
        // The list keeps its memory, and gets the levels of the draw groups that have ended.
        candidates.append(&mut self.maybe_unused);
        self.maybe_unused = candidates;
        if self.all.len() == before {
            return false;
        }
        self.fading.retain(|&id| self.all.get(id).is_some());
        true
    }

    fn end(&mut self, world: &mut World, id: DrawGroupId) {
        if self.all[id].key.space == Space::Solid {
            self.set_levels(world, id, &[]);
        }
        if let Some(standard) = self.all[id].value.standard {
            self.standard.release(standard);
        }
        let ended = self.all.release(id);
        despawn(world, ended.and_then(|group| group.value.proxy));
    }

    pub(crate) fn mark_changed(&mut self, id: DrawGroupId) {
        if !core::mem::replace(&mut self.all[id].value.is_changed, true) {
            self.changed.push(id);
        }
    }

    /// The 3D draw groups that have begun, ended or got other bounds since [`Self::clear_changed`].
    pub(crate) fn changed(&self) -> &[DrawGroupId] {
        &self.changed
    }

    pub(crate) fn note_succession(&mut self, pair @ [old, new]: [DrawGroupId; 2]) {
        let is_known = self.all.get(old).is_some_and(|it| it.value.is_extracted);
        if old != new && is_known && self.successions.last() != Some(&pair) {
            self.successions.push(pair);
        }
    }

    pub(crate) fn successions(&self) -> &[[DrawGroupId; 2]] {
        &self.successions
    }

    pub(crate) fn clear_changed(&mut self) {
        self.successions.clear();
        for id in self.changed.drain(..) {
            if self.all.get(id).is_some() {
                let group = &mut self.all[id].value;
                (group.is_changed, group.is_extracted) = (false, true);
            }
        }
    }

    /// For a render world that has lost all that it knew.
    pub(crate) fn mark_all_changed(&mut self, world: &mut World) {
        self.solid_ids()
            .into_iter()
            .for_each(|id| self.mark_changed(id));
        // Bevy fills its table of ranges anew only when one of them changes.
        let proxies = (self.fading.iter()).filter_map(|&id| self.all[id].value.proxy);
        for proxy in proxies {
            if let Some(mut range) = world.get_mut::<VisibilityRange>(proxy) {
                range.set_changed();
            }
        }
    }

    fn solid_ids(&self) -> Vec<DrawGroupId> {
        let solid = (self.all.iter()).filter(|(_, group)| group.key.space == Space::Solid);
        solid.map(|(id, _)| id).collect()
    }

    pub(crate) fn set_device_can_cull(&mut self, can_cull: bool) {
        if self.device_falls_short == can_cull {
            self.device_falls_short = !can_cull;
            self.doubted = self.solid_ids();
        }
    }

    pub(crate) fn set_wireframes(&mut self, are_global: bool) {
        if core::mem::replace(&mut self.has_wireframes, are_global) != are_global {
            self.doubted = self.solid_ids();
        }
    }

    /// Takes what the render world found in the last frame. Ids are reused, so a draw group that
    /// has begun since then is not the one that the verdict is about.
    pub(crate) fn set_verdict(&mut self, id: DrawGroupId, verdict: Verdict) {
        if (self.all.get(id)).is_some_and(|it| it.value.is_extracted && it.value.verdict != verdict)
        {
            self.all[id].value.verdict = verdict;
            self.doubted.push(id);
            self.review_sorting(id);
        }
    }
}

fn despawn(world: &mut World, proxy: Option<Entity>) {
    if let Some(proxy) = proxy {
        _ = world.try_despawn(proxy);
    }
}
