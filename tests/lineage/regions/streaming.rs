//! Regions come and go with the loaders.

use bevy::log::Level;
use tempfile::tempdir;

use super::*;
use crate::logs;

#[test]
fn a_region_leaves_behind_a_loader_and_comes_back_as_it_was() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let (near, _) = (valley.build("near", 3.0), valley.build("far", 53.0));
    valley.set(near, Health(4));
    valley
        .entity_mut(near)
        .insert_at("door", Visibility::Hidden)
        .disable_tree();
    valley.child(near, "flag", Health(2));
    let text = valley.instances_to_ron(&[near]).unwrap();
    valley.settle();
    assert_eq!(
        valley.names(),
        "far near",
        "without a loader, nothing unloads"
    );

    valley.walk_to(55.0);
    assert_eq!(valley.names(), "far");
    valley.walk_to(5.0);
    assert_eq!(valley.names(), "near");
    let near = valley.find("near");
    assert_eq!(valley.instances_to_ron(&[near]).unwrap(), text);
    logs::assert_quiet();
}

#[test]
fn a_region_is_entered_once_and_does_not_flicker_at_the_edge() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    [5.0, 9.5, 12.0, 8.0]
        .into_iter()
        .for_each(|x| valley.walk_to(x));
    assert_eq!(
        valley.events(),
        ["entered 0", "loaded 0", "entered 1", "loaded 1"]
    );
    valley.walk_to(17.0);
    assert_eq!(valley.events(), ["unloaded 0"]);
    valley.save().unwrap();
    drop(valley);

    let mut valley = Valley::open(&folder);
    valley.walk_to(5.0);
    assert_eq!(valley.events(), ["loaded 0"]);
}

#[test]
fn the_nearest_regions_come_first() {
    let (folder, mut valley) = (tempdir().unwrap(), Valley::closed());
    valley.add_observer(|it: On<RegionLoaded>, mut last: Local<f32>| {
        let place = Vec2::new(3.0, 5.0);
        let distance = place.distance(place.clamp(it.area.min, it.area.max));
        assert!((*last..=45.0).contains(&distance));
        *last = distance;
    });
    valley.add((RegionLoader { radius: 45.0 }, at(3.0)));
    assert!(valley.try_open(&folder).unwrap() > 70);
}

#[test]
fn a_root_changes_region_as_it_moves() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    valley.walk_to(5.0);
    let (cart, _) = (valley.build("cart", 3.0), valley.build("inn", 4.0));
    valley.save().unwrap();
    valley.set(cart, at(-75.0));
    valley.settle();
    assert_eq!(valley.names(), "inn");
    valley.save().unwrap();
    drop(valley);

    let mut valley = Valley::open(&folder);
    valley.walk_to(5.0);
    assert_eq!(valley.names(), "inn");
    valley.walk_to(-75.0);
    assert_eq!(valley.names(), "cart");
}

#[test]
fn a_player_and_what_has_no_place_are_always_loaded() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let player = valley.build("player", 95.0);
    valley.child(player, "camera", RegionLoader { radius: 1.0 });
    valley.add((Name::new("calendar"), Persistent));
    valley.build("near", 92.0);
    valley.build("far", 2.0);
    valley.save().unwrap();
    drop(valley);

    let mut valley = Valley::open(&folder);
    assert_eq!(valley.names(), "calendar near player");
    assert!(!valley.events().contains(&"entered 0".to_owned()));
}

#[test]
fn a_flat_world_keeps_the_grid_that_it_was_made_with() {
    let (folder, mut valley) = (tempdir().unwrap(), Valley::closed());
    let grid = RegionSettings {
        size: 500.0,
        plane: RegionPlane::Xy,
    };
    valley.insert_resource(grid);
    valley.try_open(&folder).unwrap();
    for (name, y, z) in [("low", 100.0, 9000.0), ("high", 9000.0, 0.0)] {
        valley.add((
            Name::new(name),
            Transform::from_xyz(400.0, y, z),
            Persistent,
        ));
    }
    valley.save().unwrap();
    drop(valley);

    let mut valley = Valley::open(&folder);
    valley.walk_to(5.0);
    assert_eq!(
        (valley.names(), *valley.resource()),
        ("low".to_owned(), grid)
    );
}

#[test]
fn what_cannot_be_written_stays_loaded_until_it_can() {
    #[derive(Component)]
    struct Secret;

    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let house = valley.build("house", 3.0);
    valley.set(house, Secret);
    valley.walk_to(55.0);
    (0..200).for_each(|_| valley.update());
    logs::assert_one(Level::ERROR, &["region (0, 0)", "stays loaded", "Secret"]);
    assert!(valley.save().unwrap_err().contains("Secret"));
    valley.unset::<Secret>(house);
    valley.until(|it| it.names().is_empty());
    valley.walk_to(5.0);
    assert_eq!(valley.names(), "house");
}

#[test]
fn a_save_from_an_observer_finds_no_half_of_a_page() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    for name in ["a", "b", "c"] {
        valley.build(name, 3.0);
    }
    valley.walk_to(55.0);
    valley
        .add_observer(|_: On<Add, Persistent>, mut commands: Commands| _ = commands.save_regions());
    valley.walk_to(5.0);
    drop(valley);

    let mut valley = Valley::open(&folder);
    valley.walk_to(5.0);
    assert_eq!(valley.names(), "a b c");
    logs::assert_quiet();
}

#[test]
fn many_pages_and_a_swarm_survive_being_turned_back_from() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let house = valley.house;
    valley.spawn_instances(house, (0..2000).map(|n| (at(3.0), Health(n), Persistent)));
    let mut grass = Swarm::new(house);
    grass.extend((0..50).map(|_| (at(2.0), ())));
    valley.add((grass, at(2.0), Persistent));
    valley.walk_to(5.0);
    let (player, slow) = (valley.player.unwrap(), Duration::from_nanos(1));
    valley.insert_resource(StreamingSettings::default().with_time_per_frame(slow));
    for frames in 1..12 {
        valley.set(player, at(if frames % 2 == 0 { 5.0 } else { 55.0 }));
        (0..frames).for_each(|_| valley.update());
    }
    valley.walk_to(5.0);
    let mut all = Vec::from_iter(valley.query::<&Health>().iter(&valley).map(|it| it.0));
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..2000));
    assert_eq!(valley.query::<&Swarm>().single(&valley).unwrap().len(), 50);
}
