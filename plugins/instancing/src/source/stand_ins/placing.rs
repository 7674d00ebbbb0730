//! Gives the stand-ins the place, the pose, the visibility, the tag and the styling that their
//! hosts have in this frame.

use bevy_camera::visibility::{InheritedVisibility, Visibility};
use bevy_ecs::{component::Mutable, prelude::*};
use bevy_lineage_model::internal::{
    Bend, Bond, Differences, Playback, Poses, Rig, Styling, set_or_remove,
};
use bevy_math::Affine3A;
use bevy_mesh::{MeshTag, skinning::SkinnedMesh};
use bevy_transform::components::GlobalTransform;

use super::Host;
use crate::{
    model::Leaf,
    source::{Sources, rows::Rows},
};

/// A folded instance, or one member of a swarm.
struct Root {
    place: Affine3A,
    styling: Styling,
    is_shown: bool,
    tag: u32,
}

pub(crate) fn place_stand_ins(
    world: &mut World,
    mut bones: Local<Vec<Affine3A>>,
    mut bends: Local<Vec<Bend>>,
) {
    Sources::scope(world, |world, sources| {
        let Sources {
            stand_ins, models, ..
        } = &*sources;
        for (&host, of_host) in &stand_ins.by_host {
            let (roles, model, outfit) = (
                &stand_ins.roles[&of_host.roles],
                of_host.roles.0,
                host.outfit(sources),
            );
            let rig = models[model].rig.as_ref();
            for of_member in of_host.entities.chunk_by(|a, b| a.member == b.member) {
                let member = of_member[0].member as usize;
                let Some((root, playback)) = read_root(world, host, member) else {
                    break;
                };
                if let Some(rig) = rig {
                    let playing = playback.zip(world.get_resource::<Poses>());
                    let sample = |track| {
                        (playing.map(|(it, poses)| it.sample(track, poses.now))).unwrap_or_default()
                    };
                    let differences = match host {
                        Host::Carrier(entity) => Differences::of(world.entity(entity)),
                        Host::Swarm(swarm) => Differences::of_swarm(world, swarm, Some(member)),
                    };
                    models.bends_of(model, differences, &mut bends);
                    rig.pose(root.place, sample, &bends, &mut bones);
                }
                for stand_in in of_member {
                    let leaf = &roles[stand_in.role as usize].leaf;
                    let styling = outfit
                        .zip(stand_in.worn)
                        .and_then(|(outfit, it)| outfit.styling(it));
                    place(
                        world,
                        stand_in.entity,
                        &root,
                        (leaf, styling.unwrap_or(leaf.styling)),
                        (rig, &bones),
                    );
                }
            }
        }
    });
}

fn read_root(world: &World, host: Host, member: usize) -> Option<(Root, Option<&Playback>)> {
    let found = world.get_entity(host.entity()).ok()?;
    let (place, styling, playback) = match host {
        Host::Carrier(_) => (
            found.get::<GlobalTransform>()?.affine(),
            Styling::of_entity(found),
            found.get(),
        ),
        Host::Swarm(swarm) => {
            let rows = Rows::of_swarm(world, swarm).filter(|rows| member < rows.len())?;
            (
                rows.place(member),
                rows.styling(member),
                rows.playback(member),
            )
        }
    };
    let root = Root {
        place,
        styling,
        is_shown: (found.get::<InheritedVisibility>()).is_none_or(|shown| shown.get()),
        tag: found.get::<MeshTag>().map_or(0, |tag| tag.0),
    };
    Some((root, playback))
}

fn place(
    world: &mut World,
    stand_in: Entity,
    root: &Root,
    (leaf, styling): (&Leaf, Styling),
    (rig, bones): (Option<&Rig>, &[Affine3A]),
) -> Option<()> {
    let mut place = root.place * leaf.offset;
    match leaf.bond {
        Bond::Fixed => {}
        Bond::Bone(_) | Bond::Grip(_) => place = rig?.place_of(leaf.bond, bones)?,
        Bond::Skin(skin) => {
            for (index, &bone) in rig?.skins[skin].joints.iter().enumerate() {
                let joint = *world.get::<SkinnedMesh>(stand_in)?.joints.get(index)?;
                set(
                    &mut world.get_entity_mut(joint).ok()?,
                    GlobalTransform::from(bones[bone]),
                );
            }
        }
    }
    let (visibility, inherited) = if root.is_shown || leaf.is_always_shown {
        (Visibility::Visible, InheritedVisibility::VISIBLE)
    } else {
        (Visibility::Hidden, InheritedVisibility::HIDDEN)
    };
    let mut entity = world.get_entity_mut(stand_in).ok()?;
    set(&mut entity, GlobalTransform::from(place));
    set(&mut entity, MeshTag(leaf.tag.unwrap_or(root.tag)));
    set(&mut entity, visibility);
    set(&mut entity, inherited);
    let Styling { tint, data, glow } = styling.below(root.styling);
    set_or_remove(&mut entity, tint);
    set_or_remove(&mut entity, data);
    set_or_remove(&mut entity, glow);
    Some(())
}

fn set<T: Component<Mutability = Mutable> + PartialEq>(entity: &mut EntityWorldMut, value: T) {
    if let Some(mut old) = entity.get_mut::<T>() {
        old.set_if_neq(value);
    }
}
