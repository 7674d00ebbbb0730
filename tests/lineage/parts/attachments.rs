//! `attach_at` and `detach_at`.

use super::*;

#[test]
fn a_look_is_attached_without_an_entity_and_follows_its_part() {
    either_way(|town, guard| {
        let axe = town.axe;
        town.entity_mut(guard).attach_at("**/hand", axe);
        town.assert_entities(guard, "");
        assert_eq!(town.attached_at(guard, "arm/hand"), Some(axe));
        assert!(town.is_solid(2.0, -2.0));
        town.entity_mut(guard).insert_at("arm", at(5.0, 0.0));
        town.assert_place(guard, "**/blade", [6.0, -2.0]);
        assert!(town.is_solid(6.0, -2.0) && !town.is_solid(2.0, -2.0));
        town.entity_mut(guard).detach_at("**/hand");
        assert_eq!(town.attached_at(guard, "arm/hand"), None);
        assert!(!town.is_solid(6.0, -2.0));
    });
}

#[test]
fn gameplay_is_attached_as_an_entity_and_the_next_attachment_takes_its_place() {
    either_way(|town, guard| {
        let (axe, torch) = (town.axe, town.torch);
        town.entity_mut(guard)
            .attach_at("**/hand", axe)
            .attach_at("**/hand", torch);
        town.assert_entities(guard, "arm(hand(Torch))");
        assert_eq!(town.get_at(guard, "**/Torch"), Some(&Health(5)));
        assert_eq!(town.part_transform(guard, "**/blade"), None);
        town.entity_mut(guard).attach_at("**/hand", axe);
        assert_eq!(town.query::<&Health>().iter(town).count(), 0);
        town.assert_place(guard, "**/blade", [2.0, -2.0]);
        town.entity_mut(guard).detach_at("**/hand");
        town.assert_entities(guard, "");
    });
}

#[test]
fn an_attachment_unfolds_and_folds_with_its_wearer() {
    let mut town = Town::new(true);
    let (guard, axe) = (town.spawn_guard(), town.axe);
    town.entity_mut(guard).attach_at("**/hand", axe).unfold();
    assert_eq!(town.outline(guard), "arm(hand(Axe(blade))) head(hat)");
    town.entity_mut(guard).fold();
    assert_eq!(town.outline(guard), "");
    assert!(town.is_solid(2.0, -2.0));
    logs::assert_quiet();
}

#[test]
fn a_part_of_an_attachment_can_be_changed() {
    either_way(|town, guard| {
        let (axe, other) = (town.axe, town.spawn_guard());
        town.entity_mut(other).attach_at("**/hand", axe);
        town.entity_mut(guard)
            .attach_at("**/hand", axe)
            .insert_at("**/blade", RED);
        assert_eq!(
            [guard, other].map(|it| town.tint(it, "**/blade")),
            [Some(RED), None]
        );
    });
}

#[test]
fn an_instance_replaces_or_drops_what_its_prefab_has_attached() {
    either_way(|town, plain| {
        town.despawn(plain);
        let (prefab, axe) = (town.guard, town.axe);
        let armed = town.prefab(IsA(prefab));
        town.entity_mut(armed).attach_at("**/hand", axe);
        let (club, cube) = (town.prefab(at(0.0, 0.0)), town.cube.clone());
        town.child(club, "knob", (at(0.0, -5.0), cube));
        let guard = town.add(IsA(armed));
        assert_eq!(town.attached_at(guard, "**/hand"), Some(axe));
        town.entity_mut(guard).attach_at("**/hand", club);
        town.refresh_instances(armed);
        assert_eq!(town.attached_at(guard, "**/hand"), Some(club));
        assert!(!town.is_solid(2.0, -2.0));
        town.assert_place(guard, "**/knob", [2.0, -5.0]);
        town.entity_mut(guard).detach_at("**/hand");
        assert_eq!(town.attached_at(guard, "**/hand"), None);
        assert!(!town.is_solid(2.0, -2.0));
        town.assert_entities(guard, "");
    });
}

#[test]
fn an_attached_prefab_that_gains_gameplay_gets_its_entity() {
    either_way(|town, guard| {
        let axe = town.axe;
        town.entity_mut(guard).attach_at("**/hand", axe);
        town.set(axe, Health(9));
        town.refresh_instances(axe);
        town.update();
        assert_eq!(town.own(town.at(guard, "arm/hand/Axe")), Some(Health(9)));
    });
}

#[test]
fn only_a_prefab_is_attached() {
    either_way(|town, guard| {
        let other = town.spawn_guard();
        town.entity_mut(guard).attach_at("**/hand", other);
        logs::assert_error(&["is no prefab", "Socket"]);
        assert_eq!(town.attached_at(guard, "**/hand"), None);
    });
}

#[test]
fn an_attachment_goes_with_its_part() {
    either_way(|town, guard| {
        let (axe, torch) = (town.axe, town.torch);
        town.entity_mut(guard)
            .attach_at("**/hand", axe)
            .attach_at("**/hat", torch);
        let stranger = town.prefab(at(0.0, 0.0));
        town.set(guard, IsA(stranger));
        assert_eq!(
            (town.outline(guard), town.attached_at(guard, "")),
            (String::new(), None)
        );
    });
}

#[test]
fn a_changed_part_of_clothes_leaves_one_garment() {
    let mut town = Town::new(true);
    let knight = scenes::knight::Knight::new(&mut town);
    let [wearer, clothes] =
        ["Knight", "Clothes"].map(|name| town.prefab((Name::new(name), Folded)));
    knight.build(&mut town.entity_mut(wearer));
    let [robe, _] = knight.build(&mut town.entity_mut(clothes));
    town.set(robe, Name::new("robe"));
    let wearer = town.add(IsA(wearer));
    town.entity_mut(wearer)
        .attach_at("**/chest", clothes)
        .insert_at("**/robe", RED);
    town.update();
    assert_eq!(town.query::<&Attached>().iter(&town).count(), 1);
    assert_eq!(town.tint(wearer, "**/robe"), Some(RED));
}

#[test]
fn an_attachment_folds_again_when_nothing_holds_it_back() {
    let mut town = Town::new(true);
    let (guard, axe) = (town.spawn_guard(), town.axe);
    town.entity_mut(guard)
        .unfold()
        .attach_at("**/hand", axe)
        .fold();
    assert_eq!(town.outline(guard), "");
    town.entity_mut(guard)
        .insert_at("**/blade", RED)
        .revert_at::<Tint>("**/blade");
    assert_eq!(
        (town.outline(guard), town.attached_at(guard, "**/hand")),
        (String::new(), Some(axe))
    );
}

#[test]
fn what_is_left_of_a_despawned_prefab_is_still_attached() {
    either_way(|town, guard| {
        let axe = town.axe;
        town.entity_mut(guard).attach_at("**/hand", axe);
        town.despawn(axe);
        town.assert_place(guard, "**/blade", [2.0, -2.0]);
        town.entity_mut(guard).detach_at("**/hand");
        assert_eq!(town.part_transform(guard, "**/blade"), None);
        logs::take(bevy::log::Level::WARN);
    });
}

#[test]
fn a_prefab_is_not_attached_to_itself() {
    let mut town = Town::new(true);
    let (prefab, axe) = (town.guard, town.axe);
    let variant = town.prefab(IsA(prefab));
    town.entity_mut(prefab).attach_at("**/hand", axe);
    for itself in [prefab, variant] {
        town.entity_mut(prefab).attach_at("**/hand", itself);
        logs::assert_error(&["contain itself"]);
        assert_eq!(town.attached_at(prefab, "**/hand"), Some(axe));
    }
}

#[test]
fn the_range_of_a_folded_root_reaches_an_attachment_that_bevy_draws() {
    use bevy::camera::visibility::VisibilityRange;
    let (mut game, prefab) = crate::instancing::with_crates(|_| {});
    game.set(prefab, Folded);
    let mesh = game.own::<Mesh3d>(game.at(prefab, "body")).unwrap();
    let torch = game.prefab((Name::new("Torch"), mesh, Health(1)));
    let range = VisibilityRange::abrupt(0.0, 5.0);
    let instance = game.add((IsA(prefab), range.clone()));
    game.entity_mut(instance).attach_at("body", torch);
    game.update();
    assert!(game.own(game.at(instance, "body/Torch")) == Some(range));
}
