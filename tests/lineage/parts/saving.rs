//! Changed parts in saved games.

use super::*;

/// Loads an instance into a town that folds, and into one that does not.
fn reload(town: &mut Town, root: Entity, check: impl Fn(&mut Town, Entity)) {
    check(town, root);
    let text = town.instances_to_ron(&[root]).unwrap();
    println!("{text}");
    for folds in [town.folds, !town.folds] {
        let mut next = Town::new(folds);
        let loaded = next.instances_from_ron(&text).unwrap();
        if folds == town.folds {
            assert_eq!(next.instances_to_ron(&loaded).unwrap(), text);
            assert_eq!(next.outline(loaded[0]), town.outline(root));
        }
        check(&mut next, loaded[0]);
    }
}

#[test]
fn overrides_and_offsets_load_whether_or_not_the_prefab_is_still_folded() {
    either_way(|town, guard| {
        let soot = town.soot.clone();
        town.entity_mut(guard)
            .insert_at(
                "**/hat",
                (RED, Glow(Color::WHITE), soot, Visibility::Hidden),
            )
            .insert_at("arm", at(4.0, 0.0))
            .insert(PartOffsets::default().with("**/hand", at(0.0, 1.0)));
        reload(town, guard, |town, guard| {
            assert_eq!(town.tint(guard, "**/hat"), Some(RED));
            assert_eq!(town.get_at(guard, "**/hat"), Some(&Glow(Color::WHITE)));
            assert_eq!(town.get_at(guard, "**/hat"), Some(&town.soot));
            assert_eq!(town.get_at(guard, "**/hat"), Some(&Visibility::Hidden));
            town.assert_place(guard, "**/hand", [5.0, 1.0]);
            town.assert_entities(guard, "");
        });
    });
}

#[test]
fn what_is_for_every_part_loads_with_its_exceptions() {
    either_way(|town, guard| {
        let soot = town.soot.clone();
        town.entity_mut(guard)
            .insert_at("**", (RED, soot, Transform::from_xyz(1.0, 1.0, 0.0)))
            .insert_at("head", (BLUE, at(0.0, 5.0)))
            .revert_at::<Tint>("**/hand");
        reload(town, guard, |town, guard| {
            let tints = ["arm", "arm/hand", "head", "head/hat"].map(|it| town.tint(guard, it));
            assert_eq!(tints, [Some(RED), None, Some(BLUE), Some(RED)]);
            assert_eq!(town.get_at(guard, "**/hat"), Some(&town.soot));
            town.assert_place(guard, "**/hat", [1.0, 6.0]);
        });
    });
}

#[test]
fn attachments_kept_parts_and_sockets_load() {
    either_way(|town, guard| {
        let (axe, torch) = (town.axe, town.torch);
        town.entity_mut(guard)
            .attach_at("**/hat", axe)
            .attach_at("", axe)
            .attach_at("**/hand", torch)
            .insert_at("arm", Health(2));
        town.child(guard, "lamp", Socket::new("**/hat"));
        reload(town, guard, |town, guard| {
            let attached = ["**/hat", "", "**/hand"].map(|it| town.attached_at(guard, it));
            assert_eq!(attached, [town.axe, town.axe, town.torch].map(Some));
            assert_eq!(town.get_at(guard, "arm"), Some(&Health(2)));
            assert!(town.is_solid(0.0, 1.0) && town.is_solid(0.0, -2.0));
            town.assert_place(guard, "lamp", [0.0, 3.0]);
        });
    });
}

#[test]
fn the_overrides_of_a_swarm_load() {
    either_way(|town, guard| {
        town.despawn(guard);
        let (mut members, axe) = (Swarm::<()>::new(town.guard), town.axe);
        members.push(at(10.0, 0.0), ());
        let swarm = town.add(members);
        town.entity_mut(swarm)
            .insert_at("**", RED)
            .insert_at("**/hat", at(0.0, 5.0))
            .attach_at("**/hand", axe);
        reload(town, swarm, |town, swarm| {
            assert_eq!(town.tint(swarm, "arm"), Some(RED));
            assert!(town.is_solid(10.0, 7.0) && town.is_solid(12.0, -2.0));
        });
    });
}

#[test]
fn bevys_world_serialization_keeps_overrides_and_attachments() {
    let mut town = Town::new(true);
    let (guard, axe) = (town.spawn_guard(), town.axe);
    town.entity_mut(guard)
        .insert_at("**", BLUE)
        .insert_at("**/hat", RED)
        .attach_at("**/hand", axe);
    town.update();
    let text = crate::prefab::copying::save(&town, &[guard]);
    let mut next = Town::new(true);
    let loaded = crate::prefab::copying::load(&mut next, &text)[&guard];
    next.update();
    assert_eq!(
        ["**/hat", "arm"].map(|it| next.tint(loaded, it)),
        [Some(RED), Some(BLUE)]
    );
    assert_eq!(next.attached_at(loaded, "**/hand"), Some(next.axe));
    assert!(next.is_solid(2.0, -2.0));
    logs::assert_quiet();
}
