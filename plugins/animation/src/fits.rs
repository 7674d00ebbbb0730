//! Whether a clip suits a prefab, which is worked out and said once for each pair.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::{Motion, Poses, TrackId, has_flat_look};
use bevy_lineage_prefab::internal::parts_of;
use bevy_platform::collections::{HashMap, HashSet};
use tracing::{error, info};

use crate::{clips::Clip, morphs::leaves_weights_alone};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Fit {
    Suits,
    TargetsNothing,
    /// It moves something that has no pose on the GPU.
    NeedsEntities,
}

pub(crate) struct Verdict {
    pub(crate) fit: Fit,
    /// The tracks whose parts have to be entities.
    pub(crate) needy: Vec<TrackId>,
}

#[derive(Default)]
pub(crate) struct Fits {
    /// By the prefab and the id of the motion.
    known: HashMap<(Entity, u64), Verdict>,
    said: HashSet<(Entity, u64, Fit)>,
    tracks: EntityHashMap<HashSet<TrackId>>,
}

impl Fits {
    /// For when prefabs have been edited.
    pub(crate) fn forget(&mut self, world: &World) {
        self.known.clear();
        self.tracks.clear();
        (self.said).retain(|&(prefab, ..)| world.entities().contains_spawned(prefab));
    }

    /// `motion` is the clip's, or what a mask leaves of that.
    pub(crate) fn of(
        &mut self,
        world: &World,
        prefab: Entity,
        (clip, motion): (&Clip, &Motion),
    ) -> &Verdict {
        (self.known.entry((prefab, motion.id)))
            .or_insert_with(|| judge(world, prefab, clip, motion))
    }

    /// Whether a prefab, or any of its parts, has a track.
    pub(crate) fn has_track(&mut self, world: &World, prefab: Entity, track: TrackId) -> bool {
        let all = self.tracks.entry(prefab).or_insert_with(|| {
            let (mut met, mut unvisited) = (HashSet::new(), vec![prefab]);
            while let Some(part) = unvisited.pop() {
                if met.insert(part) {
                    unvisited.extend(parts_of(world, part));
                }
            }
            let tracks = &world.resource::<Poses>().tracks;
            met.iter()
                .filter_map(|it| tracks.get(it).copied())
                .collect()
        });
        all.contains(&track)
    }

    pub(crate) fn say(&mut self, world: &World, prefab: Entity, clip: &Clip, fit: Fit) {
        if fit == Fit::Suits || !self.said.insert((prefab, clip.motion.id, fit)) {
            return;
        }
        let (prefab, clip) = (world.path(prefab), &clip.name);
        if fit == Fit::TargetsNothing {
            error!(
                "An instance of {prefab} keeps its rest pose, because {clip} targets none of its parts. \
                 Use a clip from a file whose nodes have the same names, or give the parts the \
                 `AnimationTargetId`s that the clip has."
            );
        } else {
            info!(
                "An instance of {prefab} is unfolded to play {clip}, which animates morph targets, other \
                 properties than transforms, or 2D parts. Only entities can follow those, so the members \
                 of a swarm do not."
            );
        }
    }
}

fn judge(world: &World, prefab: Entity, clip: &Clip, motion: &Motion) -> Verdict {
    let tracks = &world.resource::<Poses>().tracks;
    // Each part comes with the nearest track above it that moves. The root is an entity anyway.
    let mut unvisited = vec![(prefab, None)];
    let (mut met, mut needy, mut has_target) = (HashSet::new(), Vec::new(), false);
    while let Some((part, above)) = unvisited.pop() {
        let own = tracks.get(&part).copied().filter(|&it| motion.moves(it));
        let mut others = clip.other_curves.iter().filter(|it| Some(it.0) == own);
        has_target |= own.is_some();
        needy.extend(
            own.filter(|_| others.any(|it| !leaves_weights_alone(world, part, &it.1, motion))),
        );
        let mover = own.or(above).filter(|_| part != prefab);
        needy.extend(mover.filter(|_| has_flat_look(world, part)));
        if met.insert((part, mover)) {
            unvisited.extend(parts_of(world, part).map(|below| (below, mover)));
        }
    }
    let fit = match has_target {
        false => Fit::TargetsNothing,
        true if needy.is_empty() => Fit::Suits,
        true => Fit::NeedsEntities,
    };
    Verdict { fit, needy }
}
