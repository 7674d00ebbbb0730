//! Whether a clip suits a prefab, which is worked out and said once for each pair.

use bevy_animation::AnimationClip;
use bevy_asset::Handle;
use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_instancing::internal::has_flat_look;
use bevy_lineage_prefab::internal::{Poses, parts_of};
use bevy_platform::collections::{HashMap, HashSet};
use tracing::{error, info};

use crate::clips::{Clip, describe};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Verdict {
    Suits,
    TargetsNothing,
    /// It moves something that has no pose on the GPU.
    NeedsEntities,
}

#[derive(Default)]
pub(crate) struct Verdicts {
    /// By the prefab and the id of the motion.
    known: HashMap<(Entity, u64), Verdict>,
    said: HashSet<(Entity, u64, Verdict)>,
}

impl Verdicts {
    /// For when prefabs have been edited.
    pub(crate) fn forget(&mut self, world: &World) {
        self.known.clear();
        (self.said).retain(|&(prefab, ..)| world.entities().contains_spawned(prefab));
    }

    pub(crate) fn of(
        &mut self,
        world: &World,
        prefab: Entity,
        (handle, clip): (&Handle<AnimationClip>, &Clip),
    ) -> Verdict {
        *self
            .known
            .entry((prefab, clip.motion.id))
            .or_insert_with(|| {
                let verdict = judge(world, prefab, clip);
                if verdict != Verdict::Suits && self.said.insert((prefab, clip.motion.id, verdict))
                {
                    say(verdict, &world.path(prefab), &describe(handle));
                }
                verdict
            })
    }
}

fn say(verdict: Verdict, prefab: &str, clip: &str) {
    if verdict == Verdict::TargetsNothing {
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

fn judge(world: &World, prefab: Entity, clip: &Clip) -> Verdict {
    let tracks = &world.resource::<Poses>().tracks;
    let mut unvisited: Vec<_> = parts_of(world, prefab).map(|part| (part, false)).collect();
    let (mut met, mut verdict) = (HashSet::new(), Verdict::TargetsNothing);
    while let Some((part, is_below_target)) = unvisited.pop() {
        let moves = is_below_target || tracks.get(&part).is_some_and(|&it| clip.motion.moves(it));
        if moves && (clip.has_other_curves || has_flat_look(world, part)) {
            return Verdict::NeedsEntities;
        }
        if moves {
            verdict = Verdict::Suits;
        }
        if met.insert((part, moves)) {
            unvisited.extend(parts_of(world, part).map(|below| (below, moves)));
        }
    }
    verdict
}
