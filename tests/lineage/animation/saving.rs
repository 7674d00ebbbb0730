//! Players and poses in saved games.

use bevy::{asset::uuid::Uuid, prelude::*};
use bevy_lineage::prelude::*;

use super::{Yard, assert_near};
use crate::logs;

#[derive(Resource, Default)]
struct Endings(u32);

/// Its walk has a UUID, by which a save can name it.
fn yard() -> Yard {
    let mut yard = Yard::new();
    let (old, named) = (yard.knight.walk.clone(), Handle::from(Uuid::from_u128(1)));
    let mut clips = yard.resource_mut::<Assets<AnimationClip>>();
    let clip = clips.get(&old).unwrap().clone();
    clips.insert(&named, clip).unwrap();
    yard.knight.walk = named;
    yard.init_resource::<Endings>();
    yard.add_observer(|_: On<ClipFinished>, mut endings: ResMut<Endings>| endings.0 += 1);
    yard
}

fn reload(from: &Yard, root: Entity) -> (Yard, Entity) {
    let (text, mut next) = (from.instances_to_ron(&[root]).unwrap(), yard());
    let loaded = next.instances_from_ron(&text).unwrap()[0];
    (next, loaded)
}

#[test]
fn a_clip_ends_once_whenever_the_game_is_saved() {
    for (frames, unfolds) in [(10, false), (40, false), (10, true), (40, true)] {
        let mut yard = yard();
        let player = yard.walking().once();
        let root = yard.spawn_with(player);
        if unfolds {
            yard.entity_mut(root).unfold();
        }
        yard.frames(frames);
        let (mut next, loaded) = reload(&yard, root);
        let before = yard.resource::<Endings>().0;
        for _ in 0..30 {
            yard.update();
            next.update();
            assert_near(next.pose(loaded), yard.pose(root));
        }
        assert_eq!(before + next.resource::<Endings>().0, 1);
    }
}

#[test]
fn what_no_clip_drives_of_a_bone_is_saved_and_is_not_folded_away() {
    let mut yard = yard();
    let player = yard.walking();
    let root = yard.spawn_with(player);
    yard.entity_mut(root).unfold();
    yard.frames(3);
    let bone = yard.at(root, "**/left thigh");
    yard.get_mut::<Transform>(bone).unwrap().scale = Vec3::splat(3.0);
    yard.frames(3);

    let (mut next, loaded) = reload(&yard, root);
    yard.entity_mut(root).fold();
    logs::assert_error(&["not folded", "left thigh", "Transform"]);
    yard.update();
    next.update();
    let scale = next
        .get::<Transform>(next.at(loaded, "**/left thigh"))
        .unwrap()
        .scale;
    assert_eq!(scale, Vec3::splat(3.0));
    assert_near(next.pose(loaded), yard.pose(root));
}
