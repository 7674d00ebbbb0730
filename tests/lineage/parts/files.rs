//! Paths with `**` in prefab files, and changed parts whose files load and reload.

use bevy::log::Level;

use super::*;
use crate::files::project::{Aim, file_of};

const BASES: &str = r#"
    "Axe": (components: [Transform], parts: [(name: "blade", components: [Transform(translation: (0, -2, 0))])]),
    "Guard": (components: [Transform, Folded], parts: [
        (name: "arm", components: [Transform], parts: [(name: "hand", components: [Transform], parts: [(name: "tip")])]),
        (name: "head", components: [Transform, Mesh3d(Cuboid())], parts: [(name: "tip")]),
    ]),
"#;

fn variant(fields: &str) -> String {
    format!(r#"{BASES} "Variant": (base: "Guard", {fields})"#)
}

fn error_of(fields: &str) -> String {
    let mut project = Project::new();
    project.write("bad.prefab.ron", file_of(&variant(fields)));
    let handle = project.load("bad.prefab.ron#Variant");
    project.outcome(&handle).unwrap_err()
}

fn healths<const N: usize>(
    project: &Project,
    instance: Entity,
    paths: [&str; N],
) -> [Option<u32>; N] {
    paths.map(|it| project.get_at::<Health>(instance, it).map(|it| it.0))
}

#[test]
fn two_stars_lead_to_the_nearest_part_of_a_name() {
    let mut project = Project::new();
    let fields = r#"components: [Aim("**/hand")],
        overrides: { "**/tip": (components: [Health(1)]), "arm/**/tip": (components: [Health(2)]) }"#;
    let guard = project.instance_of("Variant", &variant(fields));
    assert_eq!(
        healths(&project, guard, ["head/tip", "arm/hand/tip"]),
        [Some(1), Some(2)]
    );
    assert_eq!(
        project.get::<Aim>(guard).unwrap().0,
        project.at(guard, "arm/hand")
    );
    project.edit(&variant(r#"without_parts: ["**/hand"]"#));
    assert_eq!(healths(&project, guard, ["head/tip"]), [None]);
    assert_eq!(project.part_transform(guard, "arm/hand"), None);
}

#[test]
fn two_stars_alone_are_every_part_and_a_nearer_statement_wins() {
    let mut project = Project::new();
    let fields = r#"overrides: {
        "**": (components: [Health(1), MeshMaterial3d(StandardMaterial(metallic: 1))]),
        "**/hand": (components: [Health(2)]),
        "arm/**": (components: [Health(3)]),
        "head": (overrides: { "**": (components: [Health(4)]) }),
    }"#;
    let guard = project.instance_of("Variant", &variant(fields));
    let paths = ["", "arm", "arm/hand", "arm/hand/tip", "head", "head/tip"];
    assert_eq!(
        healths(&project, guard, paths),
        [None, Some(1), Some(2), Some(3), Some(1), Some(4)]
    );
    assert_eq!(
        ["arm", "head"].map(|it| project.get_at::<Paint>(guard, it).is_some()),
        [false, true]
    );
    project.edit(&variant(""));
    assert_eq!(healths(&project, guard, paths), [None; 6]);
    assert_eq!(project.get_at::<Paint>(guard, "head"), None);
}

#[test]
fn a_part_that_is_named_two_stars_is_meant_by_them() {
    let mut project = Project::new();
    let prefabs = r#""A": (parts: [(name: "**"), (name: "other")]),
        "B": (base: "A", overrides: { "**": (components: [Health(1)]) })"#;
    let instance = project.instance_of("B", prefabs);
    let healths = project
        .children(instance)
        .into_iter()
        .map(|it| project.own(it));
    assert_eq!(Vec::from_iter(healths), [Some(Health(1)), None]);
}

#[test]
fn a_wrong_use_of_two_stars_names_its_cause() {
    for (fields, words) in [
        (r#"overrides: { "**/hnad": () }"#, "`hand`"),
        (r#"without_parts: ["**"]"#, "end in `**`"),
        (r#"overrides: { "**": (name: "x") }"#, "only `components`"),
        (
            r#"overrides: { "**/hand": (), "arm/hand": () }"#,
            "Merge the two",
        ),
        (r#"components: [Attachment(Prefab("Axe"))]"#, "`Attached`"),
    ] {
        let error = error_of(fields);
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_file_states_attachments_sockets_offsets_and_glows() {
    let mut project = Project::new();
    let fields = r#"components: [PartOffsets([(part: "arm", translation: (5, 0, 0))])],
        parts: [(name: "lamp", components: [Socket("**/blade")])],
        overrides: { "**/hand": (components: [Glow(LinearRgba(red: 1))], parts: [(base: "Axe", components: [Attached])]) }"#;
    let guard = project.instance_of("Variant", &variant(fields));
    project.update();
    assert_eq!(project.outline(guard), "lamp");
    assert_eq!(
        project.attached_at(guard, "**/hand"),
        project.prefab_named("Axe")
    );
    assert!(project.get_at::<Glow>(guard, "**/hand").is_some());
    assert_eq!(
        project.part_transform(guard, "lamp").unwrap().translation(),
        vec3(5.0, -2.0, 0.0)
    );
    let text = {
        let prefabs = ["Axe", "Guard", "Variant"].map(|it| project.prefab_named(it).unwrap());
        project.prefabs_to_ron(&prefabs).unwrap()
    };
    let mut next = Project::new();
    next.write("again.prefab.ron", &text);
    let guard = next.instance("again.prefab.ron#Variant");
    next.update();
    assert_eq!(
        next.part_transform(guard, "lamp").unwrap().translation(),
        vec3(5.0, -2.0, 0.0),
        "{text}"
    );
    logs::assert_quiet();
}

#[test]
fn changes_wait_for_their_files_and_survive_a_reload() {
    let mut project = Project::new();
    project.write("main.prefab.ron", file_of(BASES));
    let [guard, axe] =
        ["Guard", "Axe"].map(|it| PrefabSource(project.load(&format!("main.prefab.ron#{it}"))));
    let (guard, axe) = (project.add(guard), project.prefab(axe));
    project
        .entity_mut(guard)
        .insert_at("**/hand", RED)
        .attach_at("**/hand", axe)
        .insert_at("head", Health(1));
    project.until(|it| it.get_at::<Health>(guard, "head").is_some());
    project.edit(
        &BASES
            .replace(r#"(name: "arm","#, r#"(name: "leg"), (name: "arm","#)
            .replace("-2", "-3"),
    );
    project.update();
    assert_eq!(project.outline(guard), "head");
    assert_eq!(project.get_at(guard, "**/hand"), Some(&RED));
    assert_eq!(
        project
            .part_transform(guard, "**/blade")
            .unwrap()
            .translation()
            .y,
        -3.0
    );
    logs::assert_quiet();
}

#[test]
fn a_file_stays_loaded_while_one_of_its_prefabs_is_attached() {
    let mut town = Town::new(true);
    town.write("tools.prefab.ron", file_of(BASES));
    let handle = town.load("tools.prefab.ron#Axe");
    let (axe, guard) = (town.outcome(&handle).unwrap(), town.spawn_guard());
    town.entity_mut(guard).attach_at("**/hand", axe);
    drop(handle);
    (0..200).for_each(|_| town.update());
    assert!(town.exists(axe));
    assert_eq!(town.outline(guard), "");
    town.despawn(guard);
    town.until(|it| !it.exists(axe));
}

#[test]
fn an_attachment_that_never_loads_holds_no_other_change_back() {
    either_way(|town, guard| {
        let source = PrefabSource(town.load("missing.prefab.ron#Axe"));
        // Without `multi_threaded`, Bevy looks for the file at once, and logs its own error on this thread.
        let errors = logs::take(Level::ERROR);
        assert!(
            errors.iter().all(|it| it.starts_with("Path not found")),
            "{errors:#?}"
        );
        let missing = town.prefab(source);
        town.entity_mut(guard)
            .attach_at("**/hand", missing)
            .insert_at("**/blade", BLUE)
            .insert_at("**/hat", RED);
        assert_eq!(town.tint(guard, "**/hat"), Some(RED));
    });
}

#[test]
fn a_change_of_an_attachment_waits_for_its_file() {
    either_way(|town, guard| {
        town.write("tools.prefab.ron", file_of(BASES));
        let source = PrefabSource(town.load("tools.prefab.ron#Axe"));
        let axe = town.prefab(source);
        town.entity_mut(guard)
            .attach_at("**/hand", axe)
            .insert_at("**/blade", BLUE);
        town.until(|it| it.get_at(guard, "**/blade") == Some(&BLUE));
    });
}

#[test]
fn what_is_meant_for_a_mesh_reaches_all_the_primitives_of_a_node() {
    for fields in ["components: [Folded]", ""] {
        let (mut project, mut model) = (Project::full(), scenes::model::Model::default());
        let body = model.add_box(None, "body", Vec3::ZERO, Srgba::BLACK);
        model.add_box(Some(body), "lid", Vec3::Y, Srgba::RED);
        model.double_primitive(body);
        project.write("chest.glb", model.glb());
        let chest = project.instance_of(
            "Chest",
            &format!(r#""Chest": (base: "chest.glb", {fields})"#),
        );
        let blue: Paint = MeshMaterial3d(project.add_asset(Color::from(Srgba::BLUE)));
        let are_blue = |project: &Project| {
            ["body/cube.paint", "body/lid"].map(|it| project.get_at(chest, it) == Some(&blue))
        };
        project.entity_mut(chest).insert_at("body", blue.clone());
        assert_eq!(are_blue(&project), [true, false]);
        project.entity_mut(chest).revert_at::<Paint>("body");
        assert_eq!(are_blue(&project), [false; 2]);
        assert_eq!(project.outline(chest).is_empty(), !fields.is_empty());
        project
            .entity_mut(chest)
            .insert_at("body", Pickable::IGNORE);
        assert_eq!(project.query::<&Pickable>().iter(&project).count(), 3);
    }
}
