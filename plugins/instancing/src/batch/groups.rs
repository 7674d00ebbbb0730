//! The registry of groups and their proxies.

use bevy_asset::AssetId;
use bevy_camera::visibility::VisibilityRange;
use bevy_ecs::prelude::*;
use bevy_pbr::StandardMaterial;

use super::{
    fallback::{Reason, has_joints, is_sorted},
    key::GroupKey,
    proxy,
};
use crate::{
    look::{Space, Surface},
    registry::{Entry, Registry},
};

pub(crate) type GroupId = u32;

#[derive(Default)]
pub(crate) struct Group {
    pub(crate) proxy: Option<Entity>,
    /// The 3D entities in it.
    pub(crate) members: usize,
    /// The models that have a leaf in it.
    users: usize,
    /// Why its members are drawn as stock entities, if they are.
    pub(crate) fallback: Option<Reason>,
    /// Whether the log has said so.
    explained: bool,
    /// What the render world has against its mesh or its material.
    renderer_objects: Option<Reason>,
    /// In [`Groups::standard`].
    standard: Option<u32>,
    /// Whether it lasts through this frame without members.
    is_held: bool,
    /// Whether it is in [`Groups::changed`].
    is_changed: bool,
    /// Whether the render world has heard of it.
    pub(crate) is_extracted: bool,
}

/// How many there are of each, in 3D.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) drawn_groups: usize,
    pub(crate) drawn_members: usize,
    pub(crate) fallen_back_members: usize,
}

#[derive(Default)]
pub(crate) struct Groups {
    all: Registry<GroupKey, Group>,
    /// Whether each `StandardMaterial` in use is sorted. That can be told without waiting a frame
    /// for the render world.
    standard: Registry<AssetId<StandardMaterial>, bool>,
    /// The groups that have a proxy for their range.
    fading: Vec<GroupId>,
    /// The groups that may have lost their last user.
    maybe_unused: Vec<GroupId>,
    /// The groups whose reason to fall back may have changed.
    doubted: Vec<GroupId>,
    /// The 3D groups that have begun, ended or got other bounds since the last extraction.
    changed: Vec<GroupId>,
    device_falls_short: bool,
    /// Whether one of [`Self::standard`] has turned sorted or unsorted since the last review.
    standard_has_changed: bool,
    pub(crate) totals: Totals,
}

impl Groups {
    pub(crate) fn get(&self, id: GroupId) -> Option<&Entry<GroupKey, Group>> {
        self.all.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (GroupId, &Entry<GroupKey, Group>)> {
        self.all.iter()
    }

    pub(crate) fn proxy_of(&self, key: &GroupKey) -> Option<Entity> {
        self.all[self.all.find(key)?].value.proxy
    }

    pub(crate) fn fallback(&self, id: GroupId) -> Option<Reason> {
        self.all[id].value.fallback
    }

    /// Finds or starts the group of a key. It lasts through this frame, and then for as long as it
    /// has members or users.
    pub(crate) fn hold(&mut self, world: &mut World, key: &GroupKey, surface: Surface) -> GroupId {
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

    fn start(&mut self, world: &mut World, key: &GroupKey) -> GroupId {
        let id = self.all.acquire(key, Group::default);
        if key.space == Space::Flat {
            return id;
        }
        let group = &mut self.all[id].value;
        if let Some(range) = key.settings.fading_range() {
            group.proxy = Some(proxy::spawn_range(world, range));
            self.fading.push(id);
        }
        group.renderer_objects = has_joints(world, key.mesh).then_some(Reason::Deformed);
        let material = key.material.asset.try_typed().ok();
        group.standard = material.map(|id| self.standard.acquire(&id, || is_sorted(world, id)));
        self.totals.drawn_groups += 1;
        self.judge(id);
        self.mark_changed(id);
        id
    }

    pub(crate) fn add_member(&mut self, id: GroupId) {
        self.all[id].value.members += 1;
        *self.members_like(id) += 1;
    }

    pub(crate) fn remove_member(&mut self, id: GroupId) {
        *self.members_like(id) -= 1;
        let group = &mut self.all[id].value;
        group.members -= 1;
        if group.members == 0 {
            self.maybe_unused.push(id);
        }
    }

    pub(crate) fn add_user(&mut self, id: GroupId) {
        self.all[id].value.users += 1;
    }

    pub(crate) fn remove_user(&mut self, id: GroupId) {
        self.all[id].value.users -= 1;
        self.maybe_unused.push(id);
    }

    fn members_like(&mut self, id: GroupId) -> &mut usize {
        match self.fallback(id) {
            Some(_) => &mut self.totals.fallen_back_members,
            None => &mut self.totals.drawn_members,
        }
    }

    /// The reason why a group falls back, the first time that it is asked for.
    pub(crate) fn news_of(&mut self, id: GroupId) -> Option<Reason> {
        let group = &mut self.all[id].value;
        let was_explained = core::mem::replace(&mut group.explained, true);
        group.fallback.filter(|_| !was_explained)
    }

    /// Settles whether a 3D group falls back. Returns whether the answer has changed.
    fn judge(&mut self, id: GroupId) -> bool {
        let Entry { key, value, .. } = &self.all[id];
        let is_sorted = match value.standard {
            Some(standard) => self.standard[standard].value,
            None => value.renderer_objects == Some(Reason::Sorted),
        };
        let is_deformed = value.renderer_objects == Some(Reason::Deformed);
        let fallback = [
            (key.settings.is_individual, Reason::Individual),
            (is_deformed, Reason::Deformed),
            (is_sorted, Reason::Sorted),
            (self.device_falls_short, Reason::Device),
        ]
        .into_iter()
        .find_map(|(applies, reason)| applies.then_some(reason));
        let (before, members) = (value.fallback, value.members);
        if fallback == before {
            return false;
        }
        *self.members_like(id) -= members;
        let group = &mut self.all[id].value;
        (group.fallback, group.explained) = (fallback, false);
        *self.members_like(id) += members;
        self.totals.drawn_groups += usize::from(fallback.is_none());
        self.totals.drawn_groups -= usize::from(before.is_none());
        true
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
                // The new proxy is extracted with the group.
                value.is_changed = true;
                self.changed.push(id);
            }
        }
    }

    /// Looks at a `StandardMaterial` that has been loaded or edited.
    pub(crate) fn follow_material(&mut self, world: &World, material: AssetId<StandardMaterial>) {
        let Some(standard) = self.standard.find(&material) else {
            return;
        };
        let is_sorted = is_sorted(world, material);
        if core::mem::replace(&mut self.standard[standard].value, is_sorted) != is_sorted {
            self.standard_has_changed = true;
        }
    }

    /// Returns, in order, the groups that must be drawn another way.
    pub(crate) fn review(&mut self) -> Vec<GroupId> {
        if core::mem::take(&mut self.standard_has_changed) {
            self.doubted = self.solid_ids();
        }
        let mut doubted = core::mem::take(&mut self.doubted);
        doubted.retain(|&id| self.judge(id));
        doubted.sort_unstable();
        doubted
    }

    /// Ends the groups that nothing uses and that were not held. Returns whether any has ended.
    pub(crate) fn end_unused(&mut self, world: &mut World) -> bool {
        let before = self.all.len();
        let mut candidates = core::mem::take(&mut self.maybe_unused);
        candidates.sort_unstable();
        candidates.dedup();
        candidates.retain(|&id| {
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
        self.maybe_unused = candidates;
        if self.all.len() == before {
            return false;
        }
        self.fading.retain(|&id| self.all.get(id).is_some());
        true
    }

    fn end(&mut self, world: &mut World, id: GroupId) {
        if self.all[id].key.space == Space::Solid {
            self.totals.drawn_groups -= usize::from(self.fallback(id).is_none());
            self.mark_changed(id);
        }
        if let Some(standard) = self.all[id].value.standard {
            self.standard.release(standard);
        }
        let ended = self.all.release(id);
        despawn(world, ended.and_then(|group| group.value.proxy));
    }

    pub(crate) fn mark_changed(&mut self, id: GroupId) {
        if !core::mem::replace(&mut self.all[id].value.is_changed, true) {
            self.changed.push(id);
        }
    }

    /// The 3D groups that have begun, ended or got other bounds since [`Self::clear_changed`].
    pub(crate) fn changed(&self) -> &[GroupId] {
        &self.changed
    }

    pub(crate) fn clear_changed(&mut self) {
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

    fn solid_ids(&self) -> Vec<GroupId> {
        let solid = (self.all.iter()).filter(|(_, group)| group.key.space == Space::Solid);
        solid.map(|(id, _)| id).collect()
    }

    pub(crate) fn set_device_can_cull(&mut self, can_cull: bool) {
        if self.device_falls_short == can_cull {
            self.device_falls_short = !can_cull;
            self.doubted = self.solid_ids();
        }
    }

    /// Takes what the render world found in the last frame. A group that has begun since then has
    /// only got the id of the one that is meant.
    pub(crate) fn set_objection(&mut self, id: GroupId, objection: Option<Reason>) {
        if self
            .all
            .get(id)
            .is_some_and(|group| group.value.is_extracted)
        {
            self.all[id].value.renderer_objects = objection;
            self.doubted.push(id);
        }
    }
}

fn despawn(world: &mut World, proxy: Option<Entity>) {
    if let Some(proxy) = proxy {
        _ = world.try_despawn(proxy);
    }
}
