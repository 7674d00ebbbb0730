//! What is on the disk after saves, quits, kills and damage.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
};

use bevy::log::Level;
use tempfile::tempdir;

use super::*;
use crate::logs;

fn names_at(folder: impl AsRef<Path>, x: f32) -> String {
    let mut valley = Valley::open(folder);
    valley.walk_to(x);
    valley.names()
}

#[test]
fn a_save_has_the_world_of_its_frame_even_if_the_game_quits_at_once() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::closed();
    let first = valley.build("first", 3.0);
    valley.commands().open_regions(&folder);
    valley.commands().save_regions();
    valley.flush();
    valley.despawn(first);
    valley.build("second", 3.0);
    drop(valley);
    assert_eq!(names_at(&folder, 5.0), "first");
}

#[test]
fn quitting_or_opening_anew_forgets_all_that_was_only_unloaded() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let saved = valley.build("saved", 3.0);
    valley.save().unwrap();
    valley.despawn(saved);
    // More than the store keeps in memory.
    let mut noise = fastrand::Rng::with_seed(1);
    for _ in 0..70 {
        let name = String::from_iter((0..100_000).map(|_| noise.alphanumeric()));
        let house = valley.build(&name, 3.0);
        valley.set(house, at(noise.f32() * 40.0));
    }
    valley.walk_to(95.0);
    valley.build("unsaved", 95.0);
    valley.try_open(&folder).unwrap();
    assert_eq!(valley.names(), "");
    valley.walk_to(5.0);
    assert_eq!(valley.names(), "saved");
}

#[test]
fn a_save_touches_only_the_regions_that_have_changed() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let house = valley.house;
    valley.spawn_instances(
        house,
        (0..600).map(|n| (Name::new(n.to_string()), at(n as f32 / 10.0), Persistent)),
    );
    assert_eq!((valley.save(), valley.save()), (Ok(6), Ok(0)));
    drop(valley);

    let mut valley = Valley::closed();
    valley.add((RegionLoader { radius: 70.0 }, at(0.0)));
    valley.try_open(&folder).unwrap();
    valley.settle();
    assert_eq!(valley.save(), Ok(0));
    let changes: [fn(&mut Valley, Entity); 8] = [
        |it, house| it.get_mut::<Health>(house).unwrap().0 = 1,
        |it, house| it.unset::<Health>(house),
        |it, house| _ = it.entity_mut(house).insert_at("door", Visibility::Hidden),
        |it, house| _ = it.child(house, "flag", Health(1)),
        |it, house| {
            let flag = it.at(house, "flag");
            it.set(flag, Health(2));
        },
        |it, house| it.set(house, Disabled),
        |it, house| {
            let flag = it.at(house, "flag");
            it.despawn(flag);
        },
        |it, house| it.unset::<Persistent>(house),
    ];
    let house = valley.find("123");
    for (index, change) in changes.into_iter().enumerate() {
        change(&mut valley, house);
        (0..3).for_each(|_| valley.update());
        assert_eq!((valley.save(), valley.save()), (Ok(1), Ok(0)), "{index}");
    }
    drop(valley);
    assert_eq!(names_at(&folder, 15.0).split(' ').count(), 99);
}

#[test]
fn each_of_many_saves_takes_the_changed_roots_out_of_their_pages() {
    let (folder, mut rng) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut valley = Valley::open(&folder);
    let houses = Vec::from_iter((0..100).map(|n| valley.build(&format!("{n:02}"), 3.0)));
    houses
        .iter()
        .step_by(7)
        .for_each(|&it| _ = valley.child(it, "flag", ()));
    for round in 0..30 {
        valley.save().unwrap();
        (0..3).for_each(|_| valley.set(houses[rng.usize(..100)], Health(round)));
    }
    valley.save().unwrap();
    let state = |it: &mut Valley| {
        let all = it.loaded().into_iter();
        Vec::from_iter(all.map(|(name, house)| (name, it.own::<Health>(house), it.outline(house))))
    };
    let expected = state(&mut valley);
    drop(valley);
    let mut valley = Valley::open(&folder);
    valley.walk_to(5.0);
    assert_eq!(state(&mut valley), expected);
}

/// A world of version 1, compressed with zlib.
const VERSION_1: &[u8] = include_bytes!("version_1.redb.zlib");

#[test]
fn a_world_of_version_1_opens_whole() {
    let folder = tempdir().unwrap();
    let file = miniz_oxide::inflate::decompress_to_vec_zlib(VERSION_1).unwrap();
    fs::write(folder.path().join("regions.redb"), file).unwrap();
    let mut valley = Valley::open(&folder);
    assert_eq!(valley.names(), "calendar");
    valley.walk_to(5.0);
    assert_eq!(valley.names(), "a b c calendar d e f g h i villager");
    assert_eq!(valley.events(), ["loaded 0"]);
    let [b, c, villager] = ["b", "c", "villager"].map(|it| valley.find(it));
    assert_eq!(
        (valley.own(b), valley.own(b)),
        (Some(Health(3)), Some(at(1.0)))
    );
    assert_eq!(valley.get_at(c, "door"), Some(&Visibility::Hidden));
    assert_eq!(valley.outline(villager), "hat");
    assert_eq!(valley.home_of("villager"), "unloaded");
    valley.add((RegionLoader { radius: 1.0 }, at(-55.0)));
    valley.settle();
    assert_eq!(valley.home_of("villager"), "/far");
    let far = valley.find("far");
    assert_eq!(valley.own(villager), Some(WorksAt(far)));
}

#[test]
fn a_change_without_a_tick_is_kept_when_its_region_unloads() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let house = valley.build("house", 3.0);
    valley.save().unwrap();
    valley
        .get_mut::<Health>(house)
        .unwrap()
        .bypass_change_detection()
        .0 = 3;
    valley.walk_to(55.0);
    valley.walk_to(5.0);
    let house = valley.find("house");
    assert_eq!(valley.own(house), Some(Health(3)));
}

#[test]
fn a_patch_reaches_a_region_and_a_lost_prefab_loses_nothing() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    valley.build("old", 3.0);
    valley.save().unwrap();
    drop(valley);

    let mut valley = Valley::open(&folder);
    let prefab = valley.house;
    valley.set(prefab, Name::new("Renamed"));
    valley.walk_to(5.0);
    logs::assert_one(Level::ERROR, &["region (0, 0)", "stays stored", "House"]);
    assert_eq!(valley.events(), ["failed 0"]);
    valley.add((Name::new("new"), at(4.0), Persistent));
    valley.walk_to(55.0);
    valley.save().unwrap();
    drop(valley);

    let mut valley = Valley::open(&folder);
    let prefab = valley.house;
    valley.set(prefab, Health(99));
    valley.walk_to(5.0);
    let old = valley.find("old");
    assert_eq!(
        (valley.names(), valley.own(old)),
        ("new old".to_owned(), Some(Health(99)))
    );
}

#[test]
fn a_damaged_region_is_named_and_never_overwritten() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let mut noise = fastrand::Rng::with_seed(2);
    valley.build(
        &String::from_iter((0..200_000).map(|_| noise.alphanumeric())),
        3.0,
    );
    valley.build("sound", 53.0);
    valley.save().unwrap();
    drop(valley);
    // Only the large page has a long run of bytes that all look random.
    let file = folder.path().join("regions.redb");
    let mut bytes = fs::read(&file).unwrap();
    let is_random = |chunk: &[u8]| std::collections::HashSet::<&u8>::from_iter(chunk).len() > 250;
    let chunk = bytes.chunks(4096).position(is_random).unwrap() + 3;
    bytes[chunk * 4096] ^= 0xff;
    fs::write(&file, bytes).unwrap();

    for _ in 0..2 {
        let mut valley = Valley::open(&folder);
        valley.walk_to(5.0);
        logs::assert_one(Level::ERROR, &["region (0, 0)", "damaged"]);
        valley.build("new", 4.0);
        valley.walk_to(55.0);
        assert_eq!(valley.names(), "sound");
        valley.save().unwrap();
    }
}

#[test]
fn a_page_whose_key_has_been_damaged_is_missed_until_its_region_is_replaced() {
    let (folder, cell) = (tempdir().unwrap(), IVec2::new(12_345, 0));
    let mut valley = Valley::open(&folder);
    valley.walk_to(123_455.0);
    valley.build("house", 123_453.0);
    valley.save().unwrap();
    let text = valley.region_to_ron(cell).unwrap();
    drop(valley);
    let file = folder.path().join("regions.redb");
    let mut bytes = fs::read(&file).unwrap();
    // A key ends with its cell.
    let end = (u64::from(cell.x.cast_unsigned()) << 32).to_le_bytes();
    let is_key = |it: &[u8]| it[8..] == end && it[5..8] != [0; 3];
    let keys = Vec::from_iter((0..bytes.len() - 16).filter(|&at| is_key(&bytes[at..at + 16])));
    keys.into_iter().for_each(|at| bytes[at + 8] ^= 1);
    fs::write(&file, bytes).unwrap();

    let mut valley = Valley::open(&folder);
    valley.walk_to(123_455.0);
    logs::assert_one(Level::ERROR, &["region (12345, 0)", "damaged"]);
    valley.region_from_ron(cell, &text).unwrap();
    valley.settle();
    valley.save().unwrap();
    drop(valley);
    assert_eq!(names_at(&folder, 123_455.0), "house");
    logs::assert_quiet();
}

#[test]
fn a_region_that_lacks_a_prefab_comes_when_that_does() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let well = valley.prefab(Name::new("Well"));
    valley.add((IsA(well), Name::new("well"), at(3.0), Persistent));
    valley.save().unwrap();
    drop(valley);
    let mut valley = Valley::open(&folder);
    valley.walk_to(5.0);
    logs::assert_one(Level::ERROR, &["Well"]);
    valley.prefab(Name::new("Well"));
    valley.until(|it| it.names() == "well");
}

#[test]
fn what_is_generated_from_a_file_that_still_loads_is_saved() {
    let (folder, file) = (
        tempdir().unwrap(),
        "(prefabs: { \"Mill\": (components: [Persistent, Health(3)]) })",
    );
    let generate = |_: On<RegionEntered>, server: Res<AssetServer>, mut commands: Commands| {
        commands.spawn((PrefabSource(server.load("mill.prefab.ron#Mill")), at(3.0)));
        commands.save_regions();
    };
    for _ in 0..2 {
        let mut project = crate::files::project::Project::new();
        project.write("mill.prefab.ron", file);
        project.add_observer(generate);
        project.add((RegionLoader { radius: 1.0 }, at(5.0)));
        project.commands().open_regions(&folder);
        project.until(|it| it.query::<(&Health, &Persistent)>().iter(it).count() == 1);
    }
}

#[test]
fn what_is_no_world_is_refused_and_left_alone() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::closed();
    assert!(valley.save().unwrap_err().contains("`open_regions`"));
    let file = folder.path().join("regions.redb");
    for content in ["", "some text"] {
        fs::write(&file, content).unwrap();
        assert!(
            valley
                .try_open(&folder)
                .unwrap_err()
                .contains("cannot be opened")
        );
        assert!(valley.try_open(&file).is_err());
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
    }
    valley.resource_mut::<RegionSettings>().size = 0.0;
    assert!(
        valley
            .try_open(folder.path().join("new"))
            .unwrap_err()
            .contains("`size`")
    );
}

#[test]
fn a_region_is_given_as_text_and_taken_back() {
    let folder = tempdir().unwrap();
    let mut valley = Valley::open(&folder);
    let (ann, hut) = (valley.build("ann", 3.0), valley.build("hut", 53.0));
    valley.set(ann, Home(hut));
    valley.build("shed", 54.0);
    valley.walk_to(5.0);
    let cell = IVec2::new(5, 0);
    let text = valley
        .region_to_ron(cell)
        .unwrap()
        .replace("\"hut\"", "\n  \"villa\"");
    let error = valley
        .region_from_ron(cell, &text.replace("Transform", "Transfrom"))
        .unwrap_err();
    let line = text
        .lines()
        .position(|it| it.contains("Transform"))
        .unwrap()
        + 1;
    assert_eq!(error.position.unwrap().0, line, "{error}");

    valley.add((RegionLoader { radius: 1.0 }, at(55.0)));
    valley.settle();
    valley
        .region_from_ron(cell, &format!("\u{feff}{}", text.replace('\n', "\r\n")))
        .unwrap();
    valley.settle();
    assert_eq!(
        (valley.names(), valley.home_of("ann")),
        ("ann shed villa".into(), "/villa".into())
    );
    let shed = valley.find("shed");
    valley.despawn(shed);
    valley.save().unwrap();
    drop(valley);
    assert_eq!(names_at(&folder, 55.0), "villa");
}

const FOLDER: &str = "LINEAGE_TEST_WORLD";
const COUNTERS: usize = 6;

/// Runs the calling test in another process, behind some lines of a shell.
fn child(folder: &Path, prelude: &str) -> std::process::Child {
    Command::new("sh")
        .args(["-c", &format!("{prelude} exec \"$@\""), "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--nocapture", "--exact", thread::current().name().unwrap()])
        .env(FOLDER, folder)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Opens a world with a counter in each of some regions, and returns them with their common value.
fn counters(folder: impl AsRef<Path>) -> (Valley, Vec<Entity>, u32) {
    let mut valley = Valley::closed();
    valley.add((RegionLoader { radius: 60.0 }, at(0.0)));
    valley.try_open(folder).unwrap();
    if valley.names().is_empty() {
        (0..COUNTERS).for_each(|it| _ = valley.build("counter", it as f32 * 10.0));
    }
    let all = Vec::from_iter(valley.loaded().into_iter().map(|it| it.1));
    let values = Vec::from_iter(all.iter().map(|&it| valley.own::<Health>(it).unwrap().0));
    assert_eq!(values, [values[0]; COUNTERS]);
    (valley, all, values[0])
}

/// Counts up and saves until that fails, and prints each value that has been saved.
fn count_up(folder: &str, ballast: usize) {
    let (mut valley, all, first) = counters(folder);
    for value in first + 1.. {
        all.iter().for_each(|&it| valley.set(it, Health(value)));
        let ballast = String::from_iter((0..ballast).map(|_| fastrand::alphanumeric()));
        valley.add((Name::new(ballast), ChildOf(all[0])));
        match valley.save() {
            Ok(_) => println!("\nsaved {value}"),
            Err(error) => return println!("\nfailed: {error}"),
        }
    }
}

fn saved_value(line: &str) -> Option<u32> {
    line.strip_prefix("saved ")?.parse().ok()
}

#[test]
fn after_a_kill_the_last_finished_save_opens_whole() {
    if let Ok(folder) = env::var(FOLDER) {
        return count_up(&folder, 0);
    }
    let folder = tempdir().unwrap();
    for round in 0..8 {
        let mut game = child(folder.path(), "");
        let lines = BufReader::new(game.stdout.take().unwrap()).lines();
        let mut saved = lines.filter_map(|it| saved_value(&it.ok()?));
        let first = saved.next().unwrap();
        assert!(
            Valley::closed()
                .try_open(&folder)
                .unwrap_err()
                .contains("another game")
        );
        thread::sleep(Duration::from_micros(round * 1700));
        game.kill().unwrap();
        game.wait().unwrap();
        let last = saved.last().unwrap_or(first);
        assert!((last..=last + 1).contains(&counters(&folder).2));
    }
}

#[test]
fn after_a_full_disk_the_last_finished_save_opens_whole() {
    if let Ok(folder) = env::var(FOLDER) {
        return count_up(&folder, 30_000);
    }
    let folder = tempdir().unwrap();
    let game = child(folder.path(), "trap '' XFSZ; ulimit -f 2000;");
    let output = String::from_utf8(game.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains("The last save is whole"), "{output}");
    assert_eq!(
        Some(counters(&folder).2),
        output.lines().filter_map(saved_value).next_back()
    );
}
