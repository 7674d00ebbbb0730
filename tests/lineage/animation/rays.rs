use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::Yard;

/// The part of the prefab that a ray from the side meets first at a point.
pub(super) fn part_at(yard: &mut Yard, point: Vec3) -> Option<InstanceHit> {
    yard.run(move |rays: InstanceRayCast| {
        let settings = MeshRayCastSettings::default().with_visibility(RayCastVisibility::Any);
        rays.hits(Ray3d::new(point.with_x(9.0), Dir3::NEG_X), &settings)
            .pop()
    })
}

#[test]
fn a_knight_is_hit_in_its_pose_and_its_bounds_hold_it() {
    assert_eq!(fall(|_| {}), [true, true]);
}

#[test]
fn an_unfolded_knight_is_hit_in_its_pose_and_its_bounds_follow_it() {
    assert_eq!(fall(|knight| _ = knight.unfold()), [false, true]);
}

/// Checks the hits on a knight who falls. Returns whether his bounds then hold where his head was,
/// and where it is.
fn fall(prepare: fn(&mut EntityWorldMut)) -> [bool; 2] {
    let mut yard = Yard::new();
    let player = ClipPlayer::new(yard.knight.fall.clone()).once();
    let knight = yard.spawn_with(player);
    prepare(&mut yard.entity_mut(knight));
    let head = |yard: &Yard| {
        yard.part_transform(knight, "hips/spine/chest/neck/head")
            .unwrap()
            .translation()
    };
    yard.frames(1);
    let standing = head(&yard);
    assert_eq!(part_at(&mut yard, standing).unwrap().root, knight);
    yard.frames(60);
    let lying = head(&yard);
    assert!(lying.y < 0.6 && standing.y > 1.4, "{standing} {lying}");
    assert!(part_at(&mut yard, standing).is_none());
    assert!(part_at(&mut yard, lying).unwrap().hit.point.distance(lying) < 0.5);
    let bounds = yard.run(move |search: InstanceSearch| search.bounds(knight).unwrap());
    [standing, lying].map(|it| Vec3::from(bounds.closest_point(it)) == it)
}

#[test]
fn each_member_of_a_swarm_is_hit_in_its_own_pose() {
    let mut yard = Yard::new();
    let mut members = Swarm::new(yard.prefab);
    members.extend([0.0, 3.0].map(|x| (Transform::from_xyz(x, 0.0, 0.0), ())));
    members.insert(1, ClipPlayer::new(yard.knight.fall.clone()).once());
    yard.add(members);
    let mut first_at_the_chest = |frames| {
        yard.frames(frames);
        part_at(&mut yard, Vec3::Y * 1.35).unwrap().member
    };
    assert_eq!(
        [first_at_the_chest(1), first_at_the_chest(60)],
        [Some(1), Some(0)]
    );
}
