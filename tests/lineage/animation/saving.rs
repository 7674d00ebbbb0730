//! Players and poses in saved games.

use bevy::{asset::uuid::Uuid, prelude::*};
use bevy_lineage::prelude::*;

use super::{Yard, assert_near};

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
fn what_no_clip_drives_of_a_bone_is_saved_and_survives_folding() {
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
    assert_eq!(yard.children(root), []);
    yard.update();
    next.update();
    let scale = next
        .get::<Transform>(next.at(loaded, "**/left thigh"))
        .unwrap()
        .scale;
    assert_eq!(scale, Vec3::splat(3.0));
    assert_near(next.pose(loaded), yard.pose(root));
}

fn hero(yard: &mut Yard) -> Entity {
    let player = yard.walking();
    let root = yard.spawn_with(player);
    yard.entity_mut(root).unfold();
    yard.frames(3);
    root
}

#[test]
fn a_bone_that_was_moved_or_cut_loose_stays_so() {
    use bevy::animation::AnimatedBy;
    let mut yard = yard();
    let root = hero(&mut yard);
    let [plume, thigh] = ["**/plume", "**/left thigh"].map(|it| yard.at(root, it));
    yard.set(plume, ChildOf(root));
    yard.entity_mut(thigh)
        .remove::<AnimatedBy>()
        .insert(Transform::from_rotation(Quat::from_rotation_x(2.0)));
    yard.update();
    let (mut next, loaded) = reload(&yard, root);
    next.frames(3);
    assert_eq!(
        next.get::<AnimatedBy>(next.at(loaded, "plume")).unwrap().0,
        loaded
    );
    assert_eq!(
        next.own::<Transform>(next.at(loaded, "**/left thigh")),
        yard.own(thigh)
    );
}

#[test]
fn a_graph_of_the_games_stays_until_the_player_is_changed() {
    let mut yard = yard();
    let (root, own) = (
        hero(&mut yard),
        AnimationGraphHandle(Uuid::from_u128(5).into()),
    );
    yard.set(root, own.clone());
    let (mut next, loaded) = reload(&yard, root);
    next.frames(3);
    assert_eq!(next.own(loaded), Some(own.clone()));
    next.player(loaded).set_speed(2.0);
    next.update();
    assert_ne!(next.own(loaded), Some(own));
}

#[test]
fn a_ragdoll_can_be_saved_at_once() {
    let mut yard = yard();
    let root = hero(&mut yard);
    yard.unset::<ClipPlayer>(root);
    let (mut next, loaded) = reload(&yard, root);
    next.update();
    assert_near(next.pose(loaded), yard.pose(root));
}

#[test]
fn an_inherited_player_goes_on_following_its_prefab() {
    let mut yard = yard();
    let (prefab, player) = (yard.prefab, yard.walking());
    yard.set(prefab, player.clone());
    let root = yard.add(IsA(prefab));
    yard.frames(3);
    let text = yard.instances_to_ron(&[root]).unwrap();
    let loaded = yard.instances_from_ron(&text).unwrap()[0];
    yard.frames(3);
    yard.assert_same_pose(root, loaded);
    yard.set(prefab, player.with_speed(3.0));
    yard.refresh_instances(prefab);
    assert_eq!(yard.player(loaded).speed(), 3.0);
}

#[test]
fn the_last_event_of_a_clip_that_has_ended_does_not_fire_again() {
    #[derive(bevy::animation::AnimationEvent, Clone)]
    struct Thud;
    let mut yard = yard();
    let walk = yard.knight.walk.clone();
    yard.resource_mut::<Assets<AnimationClip>>()
        .get_mut(&walk)
        .unwrap()
        .add_event(1.0, Thud);
    yard.add_observer(|_: On<Thud>, mut endings: ResMut<Endings>| endings.0 += 10);
    let root = hero(&mut yard);
    yard.player(root).set_once(true);
    yard.frames(40);
    let text = yard.instances_to_ron(&[root]).unwrap();
    yard.instances_from_ron(&text).unwrap();
    yard.frames(9);
    assert_eq!(yard.resource::<Endings>().0, 11);
}

#[test]
fn a_linked_clone_of_a_hero_is_skinned_to_its_own_bones() {
    let mut yard = yard();
    let root = hero(&mut yard);
    let clone = yard
        .entity_mut(root)
        .clone_and_spawn_with_opt_out(|it| _ = it.linked_cloning(true));
    yard.update();
    let skin = yard
        .get::<bevy::mesh::skinning::SkinnedMesh>(yard.at(clone, "body"))
        .unwrap();
    assert!(
        skin.joints
            .iter()
            .all(|&it| crate::fixture::root_of(&yard, it) == clone)
    );
}
