//! Saves and levels on disk, and prefabs that come from files.

use std::{path::Path, time::Duration};

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::*;
use crate::{
    files::project::{Project, file_of},
    logs,
};

pub(super) fn project() -> Project {
    let project = Project::new();
    let soldier = |attack| {
        file_of(&format!(
            r#""Soldier": (components: [Transform, Health(5), Attack({attack})], parts: [(name: "arm")])"#
        ))
    };
    project.write("red.prefab.ron", soldier(1));
    project.write("blue.prefab.ron", soldier(2));
    project
}

/// An instance of each `Soldier`, spawned with `IsA`.
pub(super) fn one_of_each(project: &mut Project) -> [Entity; 2] {
    ["red", "blue"].map(|team| {
        let handle = project.load(&format!("{team}.prefab.ron#Soldier"));
        let prefab = project.outcome(&handle).unwrap();
        project.add(IsA(prefab))
    })
}

#[derive(Resource, Default)]
struct Outcome(Option<Result<InstancesLoaded, String>>);

pub(super) fn start_loading(project: &mut Project, path: impl AsRef<Path>) -> Entity {
    project.insert_resource(Outcome(None));
    let stream = (project.commands().load_instances(path))
        .observe(|it: On<InstancesLoaded>, mut outcome: ResMut<Outcome>| {
            outcome.0 = Some(Ok(it.clone()))
        })
        .observe(|it: On<StreamFailed>, mut outcome: ResMut<Outcome>| {
            outcome.0 = Some(Err(it.error.clone()))
        })
        .id();
    project.flush();
    stream
}

pub(super) fn load(
    project: &mut Project,
    path: impl AsRef<Path>,
) -> Result<InstancesLoaded, String> {
    let stream = start_loading(project, path);
    project.until(|it| !it.exists(stream));
    project.resource_mut::<Outcome>().0.take().unwrap()
}

#[test]
fn a_load_finds_each_prefab_by_its_path_and_loads_its_file() {
    let mut first = project();
    let (roots, path) = (
        one_of_each(&mut first),
        first.folder.path().join("one.save.ron"),
    );
    first.save_instances(&roots, &path).unwrap();

    let mut next = project();
    assert_says(
        next.instances_from_ron(&std::fs::read_to_string(&path).unwrap())
            .unwrap_err(),
        &["red.prefab.ron#Soldier", "load_instances"],
    );
    let roots = load(&mut next, &path).unwrap().roots;
    (0..40).for_each(|_| next.update());
    assert_eq!(
        [next.seen(roots[0]), next.seen(roots[1])],
        [Some(Attack(1)), Some(Attack(2))]
    );
    assert_eq!(next.announcements(roots[0]), 1);
    logs::assert_quiet();
}

#[test]
fn a_level_in_the_asset_folder_arrives_under_the_budget() {
    let mut project = project();
    let entries = "(base: \"red.prefab.ron#Soldier\"),\r\n".repeat(50);
    project.write("level.ron", format!("\u{feff}(instances: [{entries}])"));
    project
        .insert_resource(StreamingSettings::default().with_time_per_frame(Duration::from_nanos(1)));
    let (stream, mut counts) = (start_loading(&mut project, "level.ron"), vec![]);
    project.until(|project| {
        let progress = project.own::<StreamProgress>(stream);
        let count = project.query::<&Health>().iter(project).len();
        assert!(progress.is_none_or(|it| it.done == count && (count == 0 || it.total == Some(50))));
        counts.push(count);
        progress.is_none()
    });
    counts.dedup();
    assert_eq!(counts, Vec::from_iter(0..=50));
}

#[test]
fn a_prefab_that_only_a_component_names_stays_loaded() {
    let mut project = project();
    project.write(
        "gun.ron",
        r#"(instances: [(components: [Aim(Prefab("red.prefab.ron#Soldier"))])])"#,
    );
    let gun = load(&mut project, "gun.ron").unwrap().roots[0];
    (0..40).for_each(|_| project.update());
    assert_eq!(
        project.own(project.own::<Aim>(gun).unwrap().0),
        Some(Health(5))
    );
}

#[test]
fn a_load_that_fails_says_why_and_spawns_nothing() {
    let mut project = project();
    project.write(
        "cut.ron",
        "(instances: [(base: \"red.prefab.ron#Soldier\"), (ba",
    );
    project.write(
        "lost.ron",
        r#"(instances: [(base: "red.prefab.ron#Soldier"), (base: "green.prefab.ron#Soldier")])"#,
    );
    for (path, words) in [
        ("none.ron", "cannot be read"),
        ("cut.ron", "cut.ron:1:"),
        ("lost.ron", "green.prefab.ron#Soldier"),
    ] {
        assert_says(load(&mut project, path).unwrap_err(), &[words]);
    }
    assert_eq!(project.query::<&Health>().iter(&project).len(), 0);
    project.insert_resource(SaveSettings::default().with_on_missing(OnMissing::LoadTheRest));
    let loaded = load(&mut project, "lost.ron").unwrap();
    assert_eq!((loaded.roots.len(), loaded.omissions.len()), (1, 1));
}

#[test]
fn a_failed_save_leaves_the_old_file_whole() {
    let mut project = project();
    let (root, path) = (project.add(Speed(1)), project.folder.path().join("old.ron"));
    project.write("old.ron", "precious");
    assert!(project.save_instances(&[root], &path).is_err());
    assert_eq!(std::fs::read_to_string(path).unwrap(), "precious");
}

#[test]
fn a_stream_of_a_prefab_that_is_still_loading_keeps_to_its_budget() {
    let mut project = project();
    project
        .insert_resource(StreamingSettings::default().with_time_per_frame(Duration::from_nanos(1)));
    // Its file comes only later.
    let source = PrefabSource(project.load("late.prefab.ron#Tree"));
    let variant = project.prefab(source);
    project.commands().stream_instances(variant, [(); 20]);
    project.commands().stream_spawn([Speed(1)]);
    (0..30).for_each(|_| project.update());
    assert_eq!(project.query::<&Speed>().iter(&project).len(), 1);
    project.write(
        "late.prefab.ron",
        file_of(r#""Tree": (components: [Health(1)])"#),
    );
    let (_handle, mut last) = (project.load("late.prefab.ron#Tree"), 0);
    project.until(|project| {
        let count = project.query::<&Health>().iter(project).len();
        assert!(count <= std::mem::replace(&mut last, count) + 1);
        count == 20
    });
}

#[test]
fn a_prefab_and_its_variant_each_say_once_that_they_have_loaded() {
    #[derive(Resource, Default)]
    struct Loaded(Vec<(Entity, Option<Health>)>);

    let mut project = project();
    project.init_resource::<Loaded>();
    project.add_observer(
        |it: On<PrefabLoaded>, all: Query<&Health, With<Prefab>>, mut loaded: ResMut<Loaded>| {
            loaded.0.push((it.entity, all.get(it.entity).ok().copied()));
        },
    );
    let handle = project.load("red.prefab.ron#Soldier");
    let early = project.prefab(PrefabSource(handle.clone()));
    let prefab = project.outcome(&handle).unwrap();
    let late = project.prefab(PrefabSource(handle));
    (0..3).for_each(|_| project.update());
    assert_eq!(
        project.resource::<Loaded>().0,
        [early, prefab, late].map(|it| (it, Some(Health(5))))
    );
}

fn level(special: &str) -> String {
    let entry = |x| {
        format!(
            r#"(name: "{x}", base: "Tree", components: [Transform(translation: ({x}, 0, 0))]),"#
        )
    };
    let entries: String = (1..200).map(entry).collect();
    format!(
        r#"(prefabs: {{ "Tree": (components: [Transform, Attack(1)]) }}, scene: [(name: "0", base: "Tree", components: [{special}]), {entries}])"#
    )
}

fn groups(project: &mut Project) -> Vec<(Entity, usize)> {
    project.run(|mut groups: InstanceGroups<&Transform, With<ChildOf>>| {
        let mut found = Vec::new();
        groups.for_each(|prefab, entities, _| found.push((prefab, entities.len())));
        found
    })
}

#[test]
fn the_entries_of_a_scene_are_one_group_with_their_prefab() {
    let mut project = project();
    project.write("level.prefab.ron", level(""));
    let root = project.instance("level.prefab.ron");
    let (tree, first) = (project.prefab_named("Tree").unwrap(), project.at(root, "0"));
    assert_eq!(groups(&mut project), [(tree, 200)]);
    assert_says(project.explain(first), &["yes, as one of 200"]);

    project.set(tree, Attack(4));
    assert_eq!(project.seen(first), Some(Attack(4)));
    // An entry that shares something of its own leaves the group, and keeps its entity.
    project.save("level.prefab.ron", level("Attack(9)"));
    project.until(|it| it.get_shared(first) == Some(&Attack(9)));
    let last = project.at(root, "199");
    assert_eq!(
        [project.seen(first), project.seen(last)],
        [Some(Attack(9)), Some(Attack(1))]
    );
    assert!(groups(&mut project).contains(&(tree, 199)));
    project.save("level.prefab.ron", level("Health(3)"));
    project.until(|it| it.own(first) == Some(Health(3)));
    assert_eq!(
        (project.seen(first), project.instances_of(tree).len()),
        (Some(Attack(1)), 200)
    );
    logs::assert_quiet();
}

#[test]
fn a_file_that_a_loaded_component_names_goes_with_the_last_copy_of_that() {
    let mut project = project();
    let save = r#"(instances: [(components: [Aim(Prefab("red.prefab.ron#Soldier"))])])"#;
    project.write("aim.ron", save);
    let gun = load(&mut project, "aim.ron").unwrap().roots[0];
    let aim = project.own::<Aim>(gun).unwrap();
    let (prefab, copy) = (aim.0, project.add(aim));
    for (last_holder, is_kept) in [(gun, true), (copy, false)] {
        project.despawn(last_holder);
        (0..50).for_each(|_| project.update());
        assert_eq!(project.exists(prefab), is_kept);
    }
}
