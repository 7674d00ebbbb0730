//! Levels of detail that are made by simplifying meshes.
//!
//! A mesh of an `AutoLod` prefab gets a few *levels*, each with fewer triangles than the one
//! before and an *error*: how far, in the mesh's own units, its surface may be from the original.
//! Each level is a draw group of its own, which the mesh's draw group links to. A view draws the
//! last level whose error it shows as no more than so many pixels. `merges` has the levels of whole
//! models.

#[cfg(feature = "simplifier")]
pub(crate) mod merges;
#[cfg(feature = "simplifier")]
mod skeleton;

use crate::job::{Job, Shift};
use bevy_asset::{AssetEvent, AssetId, Assets};
use bevy_ecs::{message::MessageCursor, prelude::*};
use bevy_mesh::Mesh;
use bevy_platform::collections::{HashMap, HashSet};
use tracing::warn;

use crate::batch::groups::{DrawGroupId, DrawGroups, Level};

pub(crate) const MOST_LEVELS: usize = 8;
#[cfg(feature = "simplifier")]
const _: () = assert!(MOST_LEVELS == bevy_lineage_detail::internal::MOST_LEVELS);

#[derive(Default)]
struct Known {
    levels: Vec<Level>,
    /// Whether the mesh has been loaded or edited since its last task began.
    is_stale: bool,
}

/// The levels of each mesh that has been asked for. They last for as long as the mesh does.
#[derive(Default)]
pub(crate) struct Levels {
    all: HashMap<AssetId<Mesh>, Known>,
    /// One at a time for each mesh, so that a mesh which changes in every frame cannot pile them
    /// up.
    tasks: HashMap<AssetId<Mesh>, Job<Vec<(Mesh, f32)>>>,
    events: MessageCursor<AssetEvent<Mesh>>,
    has_warned: bool,
}

impl Levels {
    pub(crate) fn of(&self, mesh: AssetId<Mesh>) -> &[Level] {
        self.all.get(&mesh).map_or(&[], |known| &known.levels)
    }

    /// The meshes that are being simplified.
    pub(crate) fn pending(&self) -> usize {
        self.tasks.len()
    }

    /// Whether a mesh has all the levels that it will get.
    #[cfg(feature = "simplifier")]
    fn are_done(&self, mesh: AssetId<Mesh>) -> bool {
        !self.tasks.contains_key(&mesh)
    }

    pub(crate) fn are_any(&self) -> bool {
        !self.all.is_empty()
    }

    /// Starts and ends the tasks, and links the draw groups to their levels.
    pub(crate) fn follow(&mut self, world: &mut World, groups: &mut DrawGroups) {
        let is_new = |&id: &DrawGroupId| {
            (groups.get(id)).is_some_and(|it| it.key.settings.has_levels && !it.value.is_extracted)
        };
        let mut relinked: Vec<DrawGroupId> =
            groups.changed().iter().copied().filter(is_new).collect();
        let mut changed = self.find_edited(world);
        for mesh in relinked
            .iter()
            .filter_map(|&id| Some(groups.get(id)?.key.mesh))
        {
            self.all.entry(mesh).or_insert_with(|| {
                changed.insert(mesh);
                Known {
                    is_stale: true,
                    ..Known::default()
                }
            });
        }
        self.collect(world, &mut changed);
        for &mesh in &changed {
            self.start(world, mesh);
        }
        if !changed.is_empty() {
            let users = (groups.iter())
                .filter(|(_, it)| it.key.settings.has_levels && changed.contains(&it.key.mesh));
            relinked.extend(users.map(|(id, _)| id));
        }
        for id in relinked {
            if let Some(mesh) = groups.get(id).map(|group| group.key.mesh) {
                groups.set_levels(world, id, self.of(mesh));
            }
        }
    }

    fn find_edited(&mut self, world: &World) -> HashSet<AssetId<Mesh>> {
        let mut edited = HashSet::new();
        for event in self.events.read(world.resource()) {
            match *event {
                AssetEvent::Added { id } | AssetEvent::Modified { id } => {
                    if let Some(known) = self.all.get_mut(&id) {
                        known.levels.clear();
                        known.is_stale = true;
                        edited.insert(id);
                    }
                }
                AssetEvent::Unused { id } => {
                    self.all.remove(&id);
                    self.tasks.remove(&id);
                }
                _ => {}
            }
        }
        edited
    }

    /// Takes the results of the tasks that have ended, and adds their meshes to `changed`.
    fn collect(&mut self, world: &mut World, changed: &mut HashSet<AssetId<Mesh>>) {
        let shift = Shift::begin();
        self.tasks.retain(|id, task| {
            let Some(made) = task.check(&shift) else {
                return true;
            };
            if let Some(known) = self.all.get_mut(id).filter(|known| !known.is_stale) {
                let mut meshes = world.resource_mut::<Assets<Mesh>>();
                known
                    .levels
                    .extend(made.into_iter().map(|(mesh, error)| Level {
                        mesh: meshes.add(mesh),
                        error,
                    }));
            }
            changed.insert(*id);
            false
        });
    }

    fn start(&mut self, world: &World, id: AssetId<Mesh>) {
        let known =
            (self.all.get_mut(&id)).filter(|it| it.is_stale && !self.tasks.contains_key(&id));
        let Some((known, mesh)) = known.zip(world.resource::<Assets<Mesh>>().get(id)) else {
            return;
        };
        known.is_stale = false;
        if mesh.try_attributes().is_ok() {
            self.tasks
                .extend(start_simplifying(world, id, mesh).map(|task| (id, task)));
        } else if !core::mem::replace(&mut self.has_warned, true) {
            warn!(
                "`AutoLod` makes no levels for some meshes, because only the GPU has their vertices. \
                 Give them `RenderAssetUsages::MAIN_WORLD` too."
            );
        }
    }
}

#[cfg(feature = "simplifier")]
fn start_simplifying(
    world: &World,
    id: AssetId<Mesh>,
    mesh: &Mesh,
) -> Option<Job<Vec<(Mesh, f32)>>> {
    let (mesh, joints) = (mesh.clone(), skeleton::joints_of(world, id));
    Some(Job::start(async move {
        bevy_lineage_detail::internal::simplify(&mesh, &joints).await
    }))
}

#[cfg(not(feature = "simplifier"))]
fn start_simplifying(_: &World, _: AssetId<Mesh>, _: &Mesh) -> Option<Job<Vec<(Mesh, f32)>>> {
    static WARNING: std::sync::Once = std::sync::Once::new();
    WARNING.call_once(|| {
        warn!("`AutoLod` makes no levels. Turn on the cargo feature `simplifier` of bevy_lineage.");
    });
    None
}
