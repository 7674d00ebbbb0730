//! The groups that are drawn, and their proxies.

use bevy_camera::visibility::{NoCpuCulling, RenderLayers};
use bevy_ecs::prelude::*;
use bevy_light::NotShadowCaster;
use bevy_lineage_prefab::internal::copy_component;
use bevy_mesh::Mesh3d;
use bevy_platform::collections::HashMap;

use crate::{
    fallback::Reason,
    key::{DrawKey, Holders},
    proxy,
};

pub(crate) type GroupId = u32;

pub(crate) struct Group {
    pub(crate) key: DrawKey,
    pub(crate) proxy: Option<Entity>,
    pub(crate) members: usize,
    /// The parts of swarms that are in it.
    pub(crate) swarm_parts: usize,
    /// Why its members are drawn as stock entities, if they are.
    pub(crate) fallback: Option<Reason>,
    /// Whether the log has said so.
    pub(crate) explained: bool,
    /// What only the render world can tell of the material and the mesh.
    pub(crate) renderer_objects: Option<Reason>,
    /// The `StandardMaterial`, if it has one, which can be judged without the render world.
    pub(crate) standard: Option<bevy_asset::AssetId<bevy_pbr::StandardMaterial>>,
}

#[derive(Default)]
pub(crate) struct Groups {
    /// Indexed by [`GroupId`].
    slots: Vec<Option<Group>>,
    by_key: HashMap<DrawKey, GroupId>,
}

impl Groups {
    /// One more than the highest id in use.
    pub(crate) fn id_limit(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn get_mut(&mut self, id: GroupId) -> Option<&mut Group> {
        self.slots.get_mut(id as usize)?.as_mut()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (GroupId, &Group)> {
        (0..)
            .zip(&self.slots)
            .filter_map(|(id, group)| Some((id, group.as_ref()?)))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (GroupId, &mut Group)> {
        (0..)
            .zip(&mut self.slots)
            .filter_map(|(id, group)| Some((id, group.as_mut()?)))
    }

    pub(crate) fn find(&self, key: &DrawKey) -> Option<GroupId> {
        self.by_key.get(key).copied()
    }

    pub(crate) fn add(&mut self, group: Group) -> GroupId {
        let has_gap = self.by_key.len() < self.slots.len();
        let gap = has_gap
            .then(|| self.slots.iter().position(Option::is_none))
            .flatten();
        let id = gap.unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.by_key.insert(group.key.clone(), id as GroupId);
        self.slots[id] = Some(group);
        id as GroupId
    }

    /// Ends the groups that have no members, which lets their assets go. Returns whether any did.
    pub(crate) fn remove_empty(&mut self, world: &mut World) -> bool {
        let before = self.by_key.len();
        for slot in &mut self.slots {
            if let Some(group) = slot.take_if(|group| group.members + group.swarm_parts == 0) {
                self.by_key.remove(&group.key);
                if let Some(proxy) = group.proxy {
                    _ = world.try_despawn(proxy);
                }
            }
        }
        while self.slots.pop_if(|slot| slot.is_none()).is_some() {}
        self.by_key.len() != before
    }
}

/// Spawns an entity that Bevy specialises and queues as it would the group's members.
pub(crate) fn spawn_proxy(world: &mut World, key: &DrawKey, holders: Holders) -> Entity {
    let layers = holders
        .layers
        .and_then(|holder| world.get::<RenderLayers>(holder).cloned());
    let mut proxy = proxy::spawn::<Mesh3d>(world, holders.mesh);
    if !key.casts_shadows {
        proxy.insert(NotShadowCaster);
    }
    if let Some(layers) = layers {
        proxy.insert(layers);
    }
    if let Some(range) = &key.range {
        // The range picks the cross-fading pipeline, and must not hide the proxy itself.
        proxy.insert((range.clone(), NoCpuCulling));
    }
    let proxy = proxy.id();
    copy_component(world, key.material.component, holders.material, proxy);
    proxy
}
