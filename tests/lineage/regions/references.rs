//! References that lead into other regions.

use std::collections::HashMap;

use tempfile::tempdir;

use super::*;
use crate::logs;

/// Ann is in region 0, and her home in region 5.
fn village(folder: &Path) -> Valley {
    let mut valley = Valley::open(folder);
    let (ann, house) = (valley.build("ann", 3.0), valley.build("hut", 53.0));
    valley.set(ann, (Home(house), WorksAt(house)));
    valley
}

#[test]
fn a_reference_names_its_target_again_when_that_is_back_in_a_new_run() {
    let folder = tempdir().unwrap();
    let mut valley = village(folder.path());
    valley.walk_to(5.0);
    assert_eq!(valley.home_of("ann"), "unloaded");
    valley.save().unwrap();
    drop(valley);

    let mut valley = Valley::open(&folder);
    valley.walk_to(5.0);
    assert_eq!(valley.home_of("ann"), "unloaded");
    valley.add((RegionLoader { radius: 1.0 }, at(55.0)));
    valley.settle();
    let [ann, hut] = ["ann", "hut"].map(|it| valley.find(it));
    assert_eq!(
        (valley.own(ann), valley.own(ann)),
        (Some(Home(hut)), Some(WorksAt(hut)))
    );
    assert_eq!(valley.query::<&Unloaded>().iter(&valley).count(), 0);
    logs::assert_quiet();
}

#[test]
fn what_is_despawned_while_its_referrer_is_away_is_gone() {
    let folder = tempdir().unwrap();
    let mut valley = village(folder.path());
    valley.walk_to(55.0);
    let hut = valley.find("hut");
    valley.despawn(hut);
    valley.walk_to(5.0);
    assert_eq!(valley.home_of("ann"), "gone");
    let ann = valley.find("ann");
    assert_eq!(valley.own::<WorksAt>(ann), None);
}

#[test]
fn parts_keys_resources_and_the_order_of_members_hold() {
    #[derive(Resource, Reflect, Default)]
    #[reflect(Resource)]
    struct Visits(HashMap<Entity, Vec<Option<Entity>>>);

    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let hut = valley.build("hut", 53.0);
    valley.entity_mut(hut).insert_at("door", Health(1));
    let door = valley.at(hut, "door");
    valley.insert_resource(Visits([(hut, vec![None, Some(door)])].into()));
    let workers = ["c", "a", "b"].map(|name| valley.add((Name::new(name), WorksAt(hut))));
    valley.walk_to(5.0);
    assert!(!valley.exists(hut));
    valley.walk_to(55.0);
    let hut = valley.find("hut");
    let expected = [(hut, vec![None, Some(valley.at(hut, "door"))])].into();
    assert_eq!(valley.resource::<Visits>().0, expected);
    assert_eq!(valley.get::<Workers>(hut).unwrap().0, workers);
}

#[test]
fn a_linked_member_outlives_the_unloading_of_its_owner() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let (owner, goat) = (valley.build("owner", 53.0), valley.build("goat", 3.0));
    valley.set(goat, OwnedBy(owner));
    valley.walk_to(5.0);
    assert_eq!(valley.names(), "goat");
    valley.add((RegionLoader { radius: 1.0 }, at(55.0)));
    valley.settle();
    let owner = valley.find("owner");
    valley.despawn(owner);
    assert_eq!(valley.names(), "");
}

#[test]
fn a_linked_member_does_not_come_back_after_its_owner_has_been_despawned() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let [owner, goat, bell, worker] = [
        ("owner", 3.0),
        ("goat", 53.0),
        ("bell", 3.0),
        ("worker", 53.0),
    ]
    .map(|(name, x)| valley.build(name, x));
    valley.set(goat, OwnedBy(owner));
    valley.set(bell, OwnedBy(goat));
    valley.set(worker, WorksAt(owner));
    valley.walk_to(5.0);
    valley.despawn(owner);
    valley.add((RegionLoader { radius: 1.0 }, at(55.0)));
    valley.settle();
    assert_eq!(valley.names(), "worker");
}

#[derive(Component, Reflect)]
#[reflect(Component)]
struct Paint(Handle<StandardMaterial>);

#[test]
fn an_asset_without_a_path_stays_one_asset() {
    let folder = tempdir().unwrap();
    let open = || {
        let mut valley = Valley::closed();
        valley.init_resource::<Assets<StandardMaterial>>();
        valley.app.register_asset_reflect::<StandardMaterial>();
        valley.try_open(&folder).unwrap();
        valley
    };
    let paint_at = |valley: &mut Valley, x: f32| {
        valley.walk_to(x);
        let house = valley.find(&x.to_string());
        valley.get::<Paint>(house).unwrap().0.clone()
    };
    let mut valley = open();
    let [red, other] = [(); 2].map(|()| valley.add_asset::<StandardMaterial>(Color::BLACK));
    for (x, paint) in [(5.0, &red), (55.0, &red), (95.0, &other)] {
        let house = valley.build(&f32::to_string(&x), x);
        valley.set(house, Paint(paint.clone()));
    }
    valley.walk_to(95.0);
    assert_eq!(paint_at(&mut valley, 5.0), red);
    valley
        .resource_mut::<Assets<StandardMaterial>>()
        .get_mut(&red)
        .unwrap()
        .metallic = 0.75;
    valley.save().unwrap();
    drop(valley);

    // The first was not loaded when their asset was edited.
    let mut valley = open();
    let [first, second, third] = [55.0, 5.0, 95.0].map(|x| paint_at(&mut valley, x));
    assert!(first == second && first != third);
    assert_eq!(
        valley
            .resource::<Assets<StandardMaterial>>()
            .get(&first)
            .unwrap()
            .metallic,
        0.75
    );
}

#[test]
fn a_reference_to_what_is_not_persistent_fails_the_save() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let (ann, cursor) = (valley.build("ann", 3.0), valley.add(Name::new("cursor")));
    valley.set(ann, Home(cursor));
    let error = valley.save().unwrap_err();
    assert!(
        error.contains("cursor") && error.contains("`Persistent`"),
        "{error}"
    );
}

#[test]
fn stand_ins_go_when_nothing_names_them() {
    let folder = tempdir().unwrap();
    let mut valley = village(folder.path());
    valley.walk_to(5.0);
    valley.walk_to(205.0);
    (0..240).for_each(|_| valley.update());
    valley.walk_to(305.0);
    assert_eq!(valley.query::<&Unloaded>().iter(&valley).count(), 0);
}

#[test]
fn an_undone_demolition_is_found_by_one_who_was_away() {
    let folder = tempdir().unwrap();
    let mut valley = village(folder.path());
    valley.walk_to(55.0);
    let hut = valley.find("hut");
    let snapshot = valley.snapshot(hut).unwrap();
    valley.despawn(hut);
    valley.save().unwrap();
    valley.restore(&snapshot).unwrap();
    valley.walk_to(5.0);
    assert_eq!(valley.home_of("ann"), "unloaded");
    assert!(
        valley
            .restore(&snapshot)
            .unwrap_err()
            .message
            .contains("still there")
    );
    valley.add((RegionLoader { radius: 1.0 }, at(55.0)));
    valley.settle();
    assert_eq!(valley.home_of("ann"), "/hut");
}

#[test]
fn a_child_of_a_stand_in_goes_to_what_that_stood_for() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let house = valley.build("house", 53.0);
    let villager = valley.add(Home(house));
    valley.walk_to(5.0);
    let stand_in = valley.own::<Home>(villager).unwrap().0;
    let letter = valley.child(stand_in, "letter", ());
    valley.walk_to(55.0);
    assert_eq!(valley.target(letter), "/house/letter");
}

#[test]
fn a_snapshot_does_not_double_what_a_reopened_world_has_again() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let house = valley.build("house", 3.0);
    valley.save().unwrap();
    let snapshot = valley.snapshot(house).unwrap();
    valley.despawn(house);
    valley.try_open(&folder).unwrap();
    assert!(
        valley
            .restore(&snapshot)
            .unwrap_err()
            .message
            .contains("closed since")
    );
}

#[test]
fn the_text_of_another_region_cannot_take_its_identities() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let [house, villager] =
        [("house", 3.0), ("villager", 53.0)].map(|(name, x)| valley.build(name, x));
    valley.set(villager, Home(house));
    valley.save().unwrap();
    let text = valley.region_to_ron(IVec2::ZERO).unwrap();
    for x in [5.0, 55.0] {
        valley.walk_to(x);
        let error = valley.region_from_ron(IVec2::X, &text).unwrap_err();
        assert!(error.message.contains("has that identity"), "{error}");
    }
    valley.region_from_ron(IVec2::ZERO, &text).unwrap();
}

#[test]
fn the_members_of_a_swarm_keep_their_references() {
    #[derive(Component, Reflect, Clone)]
    #[reflect(Component, MemberComponent)]
    struct Hive(Entity);

    let targets = |valley: &mut Valley| {
        let bees = valley.query::<&Swarm<Entity>>().single(valley).unwrap();
        [bees.data()[1], bees.get::<Hive>(1).unwrap().0]
    };
    let open = |folder| {
        let mut valley = Valley::closed();
        valley.app.register_type::<Swarm<Entity>>();
        valley.try_open(folder).unwrap();
        valley
    };
    let folder = tempdir().unwrap();
    let mut valley = open(&folder);
    let [flower, hive] = ["flower", "hive"].map(|it| valley.build(it, 53.0));
    let mut bees = Swarm::new(valley.house);
    bees.extend([(at(2.0), flower); 2]);
    bees.insert(1, Hive(hive));
    valley.add((bees, at(2.0), Persistent));
    valley.walk_to(5.0);
    for target in targets(&mut valley) {
        assert_eq!(valley.own(target), Some(Unloaded));
    }
    valley.save().unwrap();
    drop(valley);

    let mut valley = open(&folder);
    valley.walk_to(5.0);
    valley.add((RegionLoader { radius: 1.0 }, at(55.0)));
    valley.settle();
    assert_eq!(
        targets(&mut valley),
        ["flower", "hive"].map(|it| valley.find(it))
    );
    logs::assert_quiet();
}
