//! Each error has its place and its remedy, and leaves nothing behind.

use bevy::{log::Level, prelude::*};
use bevy_lineage::prelude::*;
use proptest::prelude::*;

use super::project::*;
use crate::{fixture::seeded, logs};

#[track_caller]
fn assert_says(error: &str, words: &[&str]) {
    for word in words {
        assert!(error.contains(word), "{word:?} is not in {error:?}");
    }
}

/// `§` in the text marks the place that the error must name.
#[track_caller]
fn assert_refused_in(mut project: Project, text: &str, words: &[&str]) {
    project.write(MAIN, text.replace('§', ""));
    let (handle, others) = (project.load(MAIN), project.prefab_entities());
    let error = project.outcome(&handle).unwrap_err();
    assert_says(&error, words);
    if let Some((before, _)) = text.split_once('§') {
        let (line, column) = (
            before.split('\n').count(),
            before.rsplit('\n').next().unwrap().chars().count() + 1,
        );
        assert_says(&error, &[&format!("{MAIN}:{line}:{column}: ")]);
    }
    assert_eq!(project.prefab_entities(), others);
    assert!(project.resource::<Assets<Mesh>>().is_empty());
}

/// The file also has a sound prefab, which must not be built either.
#[track_caller]
fn assert_refused(prefabs: &str, words: &[&str]) {
    let sound = r#""Söund": (components: [Mesh3d(Cuboid)], parts: [(name: "turret"), (name: "bolt"), (name: "bolt")])"#;
    assert_refused_in(
        Project::new(),
        &file_of(&format!("{sound}, {prefabs}")),
        words,
    );
}

#[track_caller]
fn assert_component_refused(component: &str, words: &[&str]) {
    assert_refused(&format!("\"A\": (components: [\n\t{component}])"), words);
}

#[test]
fn broken_syntax() {
    assert_component_refused("Health(1) §Attack(2)", &["comma"]);
    assert_refused_in(Project::new(), "(prefabs: {\n§", &[]);
    assert_refused_in(Project::new(), "§[]", &["`prefabs`"]);
}

#[test]
fn an_unknown_component() {
    assert_component_refused("§Helth(1)", &["`Helth`", "Did you mean `Health`?"]);
}

#[test]
fn an_unknown_field() {
    assert_component_refused("Transform(§scael: (1, 1, 1))", &["Did you mean `scale`?"]);
    assert_refused(r#""A": (§componets: [])"#, &["Did you mean `components`?"]);
    assert_refused_in(
        Project::new(),
        "(§prefab: {})",
        &["Did you mean `prefabs`?"],
    );
}

#[test]
fn an_unknown_variant_or_shape() {
    assert_component_refused("Weapon(§Swrod)", &["Did you mean `Sword`?"]);
    assert_component_refused("Mesh3d(§Spere(1))", &["Did you mean `Sphere`?"]);
}

#[test]
fn an_unregistered_type() {
    // The type exists, and is not reflected.
    assert_component_refused("§Loot([1])", &["`Loot`", "register_type"]);
    assert_component_refused("§Vec3(1, 2, 3)", &["#[reflect(Component)]"]);
}

mod red {
    use bevy::prelude::*;

    #[derive(Component, Reflect)]
    #[reflect(Component)]
    pub struct Banner(pub u8);
}

mod blue {
    use bevy::prelude::*;

    #[derive(Component, Reflect)]
    #[reflect(Component)]
    pub struct Banner(pub u8);
}

#[test]
fn an_ambiguous_name() {
    assert_component_refused(
        "§Banner(1)",
        &[
            "ambiguous",
            "red::Banner",
            r#"{ "lineage::files::errors::blue::Banner": (..) }"#,
        ],
    );
    let mut project = Project::new();
    let flag = project.instance_of(
        "A",
        r#""A": (components: [{ "lineage::files::errors::red::Banner": (4) }])"#,
    );
    assert_eq!(project.get::<red::Banner>(flag).unwrap().0, 4);
    assert!(project.get::<blue::Banner>(flag).is_none());
}

#[test]
fn a_value_of_the_wrong_kind() {
    assert_component_refused("Health(§-1)", &["`u32`"]);
    assert_component_refused("Health(§\"many\")", &["`u32`"]);
    assert_component_refused("Transform(scale: §2)", &["`Vec3`"]);
    assert_component_refused("Transform(scale: §(1, 2))", &["takes 3 values"]);
    assert_component_refused("Mesh3d(§Sphere(-1))", &["size"]);
    assert_component_refused(
        "Mesh3d(Triangles(positions: [(0, 0, 0)], indices: §[0, 0, 1]))",
        &["below 1"],
    );
    assert_component_refused("Sprite(color: §\"#red\")", &["colour"]);
}

#[test]
fn a_field_that_nothing_supplies() {
    assert_component_refused("Stats§(speed: 1)", &["`strength`", "Default"]);
}

#[test]
fn something_given_twice() {
    assert_component_refused("Health(1), §Health(2)", &["twice"]);
    assert_component_refused("Stats(speed: 1, §speed: 2)", &["twice"]);
    assert_refused(r#""A": (), §"A": ()"#, &["two prefabs named `A`"]);
    assert_refused(
        r#""A": (base: "Söund", parts: [(name: "turret")], overrides: { "turret": §() })"#,
        &["Merge"],
    );
}

#[test]
fn structure_among_the_components() {
    assert_component_refused("§Name(\"x\")", &["the field `name`"]);
    assert_component_refused("AutoOverride(§Health)", &["share_component"]);
}

#[test]
fn a_missing_base() {
    assert_refused(r#""A": (base: §"Sound")"#, &["Did you mean `Söund`?"]);
    logs::assert_error(&["main.prefab.ron:2:", "no prefab `Sound`"]);
    assert_component_refused("Aim(Prefab(§\"Gone\"))", &["no prefab `Gone`"]);
}

#[test]
fn a_missing_base_in_another_file() {
    let mut project = Project::new();
    project.write("units.prefab.ron", file_of(r#""Unit": ()"#));
    project.instance("units.prefab.ron#Unit");
    assert_refused_in(
        project,
        &file_of(r#""A": (base: §"units.prefab.ron#Unti")"#),
        &["Did you mean `Unit`?"],
    );
}

#[test]
fn a_missing_part() {
    assert_refused(
        r#""A": (base: "Söund", overrides: { §"turet": () })"#,
        &["Did you mean `turret`?"],
    );
    assert_refused(
        r#""A": (base: "Söund", without_parts: [§"turret/gun"])"#,
        &["under `turret`"],
    );
    assert_refused(
        r#""A": (base: "Söund", overrides: { §"bolt": () })"#,
        &["2 parts", r#"("bolt", 0)"#],
    );
    assert_refused(
        r#""A": (base: "Söund", without_parts: ["turret"], components: [Aim(§"turret")])"#,
        &["no part"],
    );
}

#[test]
fn a_missing_file() {
    assert_refused(
        r#""A": (base: §"gone.prefab.ron#B")"#,
        &["`gone.prefab.ron` is missing"],
    );
    assert_refused(
        r#""A": (base: §"../outside.prefab.ron#B")"#,
        &["asset folder"],
    );
    assert_refused(
        r#""A": (base: §"C:\game\units.prefab.ron#B")"#,
        &["asset folder"],
    );
    assert_refused(r#""A": (base: §"fox.glb")"#, &["GltfPlugin"]);
}

#[test]
fn a_missing_mesh_is_placed_and_holds_nothing_up() {
    let mut project = Project::new();
    project.instance_of("A", r#""A": (components: [Mesh3d("gone.glb#Mesh0")])"#);
    let mut errors = Vec::new();
    project.until(|_| {
        // Without `multi_threaded`, Bevy's own error is logged on this thread too.
        errors.extend(
            logs::take(Level::ERROR)
                .into_iter()
                .filter(|error| !error.starts_with("Could not find an asset loader")),
        );
        !errors.is_empty()
    });
    assert_says(&errors[0], &["main.prefab.ron:2:27", "gone.glb"]);
}

#[test]
fn an_asset_type_that_the_app_lacks() {
    assert_component_refused(
        "AnimationGraphHandle(§\"walk.animgraph.ron\")",
        &["Nothing in this app loads"],
    );
}

#[test]
fn a_cycle_within_a_file() {
    assert_refused(
        r#""A": (base: §"B"), "B": (mixins: ["A"])"#,
        &["cycle", "`A`, `B`"],
    );
    assert_refused(r#""A": (parts: [(base: §"A")])"#, &["cycle"]);
}

#[test]
fn a_cycle_across_files() {
    let project = Project::new();
    project.write(
        "other.prefab.ron",
        file_of(r#""B": (base: "main.prefab.ron#A")"#),
    );
    assert_refused_in(
        project,
        &file_of(r#""A": (base: "other.prefab.ron#B")"#),
        &[".prefab.ron:2:13", "cycle", ".prefab.ron#"],
    );
    logs::assert_error(&["cycle"]);
}

#[test]
fn a_newer_version() {
    assert_refused_in(
        Project::new(),
        "(novelty: 1, version: §2)",
        &["version 2", "Update"],
    );
}

#[test]
fn a_file_without_a_scene_as_an_instance() {
    let mut project = Project::new();
    project.write(MAIN, file_of(r#""Unit": ()"#));
    let handle = project.load(MAIN);
    project.add(PrefabSource(handle.clone()));
    project.outcome(&handle).unwrap_err();
    project.update();
    logs::assert_error(&["has no `scene`", "main.prefab.ron#Unit"]);
}

#[test]
fn too_large_a_file() {
    assert_refused_in(Project::new(), &" ".repeat((64 << 20) + 1), &["64 MiB"]);
}

fn nested(levels: usize) -> String {
    format!(
        "\"A\": {}(){}",
        "(parts: [".repeat(levels),
        "])".repeat(levels)
    )
}

#[test]
fn too_deep_a_file() {
    assert_refused(&nested(100_000), &["60 deep"]);
    assert_component_refused(&"Some(".repeat(100_000), &["60 deep"]);
    let mut project = Project::new();
    let tower = project.instance_of("A", &nested(28));
    assert_eq!(project.outline(tower).matches('_').count(), 28);
}

fn levels(count: usize, body: impl Fn(usize) -> String) -> String {
    let level = |level| format!("\"L{level}\": ({}),\n", body(level - 1));
    (1..count).map(level).collect::<String>() + r#""L0": ()"#
}

#[test]
fn too_deep_an_instance() {
    assert_refused(
        &levels(300, |below| format!(r#"parts: [(base: "L{below}")]"#)),
        &["256 deep"],
    );
}

#[test]
fn too_large_an_instance() {
    let doubling = levels(60, |below| {
        format!(r#"parts: [(base: "L{below}"), (base: "L{below}")]"#)
    });
    assert_refused(&doubling, &["4000000 entities", "max_instance_size"]);
}

#[test]
fn too_many_copies_of_parts() {
    let variants = levels(1100, |_| r#"base: "Big""#.to_owned());
    assert_refused(
        &format!(
            r#""Big": (parts: [(parts: [{}])]), {variants}"#,
            "(),".repeat(1000)
        ),
        &["1000000 entities"],
    );
}

proptest! {
    #![proptest_config(seeded(8))]

    /// `outcome` passes on a panic of the loader's thread.
    #[test]
    fn random_mutations_never_panic(files in prop::collection::vec(prop::collection::vec((any::<u16>(), 0..5, any::<u16>()), 1..4), 40)) {
        const SOURCE: &str = include_str!("version_1.prefab.ron");
        const SCRAPS: [&str; 16] = ["(", ")", "[", "]", "{", "\"", "\\", "'", ",", ":", "é", "/*", "-1e99", "None", "\"Ghost\"", "()"];
        let mut project = Project::new();
        for (index, mutations) in files.into_iter().enumerate() {
            let mut words: Vec<&str> = SOURCE.split_inclusive(|char: char| !char.is_alphanumeric()).filter(|word| *word != " ").collect();
            for (place, kind, choice) in mutations {
                let (place, other) = (place as usize % words.len(), choice as usize % words.len());
                let like = |word: &&str| word.chars().last() == words[place].chars().last();
                match kind {
                    0 => _ = words.remove(place),
                    1 => words.insert(place, SCRAPS[other % SCRAPS.len()]),
                    2 => words.swap(place, other),
                    // Such a swap often keeps the syntax whole.
                    _ => words[place] = words.iter().copied().cycle().skip(other).find(like).unwrap(),
                }
            }
            let path = format!("{index}.prefab.ron");
            project.write(&path, words.concat());
            let handle = project.load(&path);
            match project.outcome(&handle) {
                Ok(prefab) => _ = project.add(IsA(prefab)),
                Err(error) => prop_assert!(error.starts_with(&format!("{path}:")), "{error}"),
            }
        }
    }
}

#[test]
fn angles_in_place_of_a_quaternion() {
    assert_component_refused("Transform(rotation: (y: 90))", &["Degrees(y: 90)"]);
    assert_component_refused("Transform(rotation: (0, 1.57, 0))", &["Degrees(y: 90)"]);
}

#[test]
fn a_path_as_rust_writes_it() {
    assert_component_refused("Visibility::Hidden", &["Visibility(Hidden)"]);
    assert_component_refused("Inventory(spare: Weapon::Sword)", &["`Hidden` as a field"]);
}

#[test]
fn before_names_no_inherited_part() {
    let variant = |parts| {
        format!(r#""A": (parts: [(name: "a"), (name: "b")]), "B": (base: "A", parts: [{parts}])"#)
    };
    assert_refused(&variant(r#"(before: "z")"#), &["no part \"z\""]);
    assert_refused(
        &variant(r#"(name: "c"), (before: "c")"#),
        &["inherited part"],
    );
    assert_refused(
        &variant(r#"(name: "b", before: "a")"#),
        &["Only a new entry"],
    );
}
