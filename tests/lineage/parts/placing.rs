//! `Socket` and `PartOffsets`.

use std::f32::consts::FRAC_PI_2;

use super::*;

fn quarter_turn() -> Transform {
    Transform::from_rotation(Quat::from_rotation_z(FRAC_PI_2))
}

#[track_caller]
fn assert_at(town: &mut Town, entity: Entity, place: [f32; 2]) {
    town.assert_place(entity, "", place);
}

#[test]
fn an_offset_moves_a_part_and_what_is_below_it_in_the_same_frame() {
    either_way(|town, guard| {
        let axe = town.axe;
        town.entity_mut(guard).attach_at("**/hand", axe);
        town.update();
        town.set(guard, PartOffsets::default().with("arm", quarter_turn()));
        town.assert_place(guard, "**/hand", [1.0, 1.0]);
        assert!(town.is_solid(1.0, 1.0) && town.is_solid(3.0, 1.0) && !town.is_solid(2.0, 0.0));
        assert_eq!(town.get_at(guard, "arm"), Some(&at(1.0, 0.0)));
        town.get_mut::<PartOffsets>(guard)
            .unwrap()
            .set("arm", at(30.0, 0.0));
        town.assert_place(guard, "**/blade", [32.0, -2.0]);
        assert!(town.is_solid(32.0, 0.0));
        town.unset::<PartOffsets>(guard);
        town.assert_place(guard, "**/hand", [2.0, 0.0]);
        town.assert_entities(guard, "");
    });
}

#[test]
fn the_bounds_of_an_instance_follow_its_offsets() {
    let mut town = Town::new(true);
    let guard = town.spawn_guard();
    town.set(guard, PartOffsets::default().with("**/hat", at(0.0, 20.0)));
    town.update();
    let top = town.run(move |search: InstanceSearch| search.bounds(guard).unwrap().max.y);
    assert!((23.5..26.0).contains(&top), "{top}");
}

#[test]
fn an_offset_reaches_a_part_that_is_an_entity_in_a_folded_instance() {
    either_way(|town, guard| {
        town.entity_mut(guard).insert_at("**/hand", Health(1));
        town.set(
            guard,
            PartOffsets::default()
                .with("arm", quarter_turn())
                .with("**/hat", at(1.0, 0.0)),
        );
        let hand = town.at(guard, "arm/hand");
        assert_at(town, hand, [1.0, 1.0]);
        town.assert_place(guard, "**/hat", [1.0, 3.0]);
    });
}

#[test]
fn a_socket_follows_its_part_and_keeps_no_entity_for_it() {
    either_way(|town, guard| {
        let lamp = town.child(guard, "lamp", (Socket::new("**/hand"), at(0.5, 0.0)));
        let flame = town.child(lamp, "flame", at(0.5, 0.0));
        assert_at(town, flame, [3.0, 0.0]);
        town.assert_entities(guard, "lamp(flame)");
        town.set(guard, PartOffsets::default().with("arm", quarter_turn()));
        assert_at(town, flame, [1.0, 2.0]);
        town.set(guard, at(10.0, 0.0));
        assert_at(town, flame, [11.0, 2.0]);
        town.set(lamp, Socket::new("head"));
        assert_at(town, flame, [11.0, 2.0]);
        town.entity_mut(guard).insert_at("head", at(0.0, 7.0));
        assert_at(town, flame, [11.0, 7.0]);
        town.unset::<Socket>(lamp);
        assert_at(town, flame, [11.0, 0.0]);
    });
}

#[test]
fn a_socket_in_a_prefab_stays_an_entity() {
    either_way(|town, _| {
        let prefab = town.guard;
        town.child(prefab, "lamp", Socket::new("**/hand"));
        let guard = town.spawn_guard();
        town.assert_entities(guard, "lamp");
        let lamp = town.at(guard, "lamp");
        assert_at(town, lamp, [2.0, 0.0]);
    });
}

#[test]
fn a_path_that_names_nothing_is_reported_once() {
    either_way(|town, guard| {
        let lamp = town.child(guard, "lamp", (Socket::new("**/hnad"), at(1.0, 1.0)));
        (0..3).for_each(|_| assert_at(town, lamp, [1.0, 1.0]));
        logs::assert_error(&["hnad", "`hand`"]);
        town.set(guard, PartOffsets::default().with("heed", quarter_turn()));
        (0..3).for_each(|_| town.update());
        logs::assert_error(&["heed", "`head`"]);
    });
}

#[test]
fn an_offset_holds_while_a_nested_instance_unfolds_and_folds() {
    let mut town = Town::new(true);
    let (fort, prefab) = (town.prefab(at(0.0, 0.0)), town.guard);
    town.child(fort, "guard", IsA(prefab));
    let fort = town.add((
        IsA(fort),
        PartOffsets::default().with("**/hat", at(5.0, 0.0)),
    ));
    let guard = town.at(fort, "guard");
    town.assert_place(fort, "**/hat", [5.0, 3.0]);
    town.entity_mut(guard).unfold();
    town.assert_place(fort, "**/hat", [5.0, 3.0]);
    town.entity_mut(guard).fold();
    town.assert_place(fort, "**/hat", [5.0, 3.0]);
    assert!(town.is_solid(5.0, 3.0));
}

#[test]
fn a_part_that_leaves_with_its_parent_leaves_its_offset_behind() {
    let mut town = Town::new(false);
    let guard = town.spawn_guard();
    town.set(guard, PartOffsets::default().with("**/hand", at(0.0, 5.0)));
    let [arm, hand] = ["arm", "arm/hand"].map(|it| town.at(guard, it));
    assert_at(&mut town, hand, [2.0, 5.0]);
    town.unset::<ChildOf>(arm);
    assert_at(&mut town, hand, [2.0, 0.0]);
}
