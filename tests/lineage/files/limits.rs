//! Each limit of the manual can be reached, and a file past it is refused before it is built.

use bevy::prelude::*;

use super::project::*;

fn outcome(project: &mut Project, text: String) -> Result<Entity, String> {
    project.write(MAIN, text);
    let handle = project.load(MAIN);
    project.outcome(&handle)
}

#[test]
fn the_deepest_part_can_have_a_deep_value() {
    let part = "(name: \"p\", components: [Transform(translation: (x: 2)), Inventory(spare: Some(Staff(power: 1)))])";
    let levels = |count| {
        (1..count).fold(part.to_owned(), |inner, _| {
            format!("(name: \"p\", parts: [{inner}])")
        })
    };
    let mut project = Project::new();
    let instance = project.instance_of("Deep", &format!("\"Deep\": (parts: [{}])", levels(28)));
    let deepest = project.at(instance, &["p"; 28].join("/"));
    assert_eq!(
        project.own(deepest),
        Some(Transform::from_xyz(2.0, 0.0, 0.0))
    );

    let error = outcome(
        &mut Project::new(),
        file_of(&format!("\"Deep\": (parts: [{}])", levels(29))),
    );
    assert!(error.unwrap_err().contains("60 deep"));
}

#[test]
fn an_instance_can_have_256_levels_of_parts() {
    let chain: String = (1..=256)
        .map(|level| format!("\"L{level}\": (parts: [(base: \"L{}\")]),", level - 1))
        .collect();
    let mut project = Project::new();
    let instance = project.instance_of("L256", &format!("\"L0\": (), {chain}"));
    let below = std::iter::successors(Some(instance), |&entity| {
        project.children(entity).first().copied()
    });
    assert_eq!(below.count(), 257);
}

#[test]
fn meshes_are_limited_by_their_bytes_and_none_is_built() {
    let torus = |index| format!("(components: [Mesh3d(Torus(0.5, 1.{index:05}))]),");
    let mut project = Project::new();
    let error = outcome(
        &mut project,
        format!("(scene: [{}])", (0..50_000).map(torus).collect::<String>()),
    );
    assert!(error.unwrap_err().contains("512 MiB"));
    assert!(project.resource::<Assets<Mesh>>().is_empty());
}

#[test]
fn the_copies_that_variants_would_have_are_counted_before_any_entry_is_read() {
    let variants: String = (0..1000)
        .map(|index| format!("\"V{index}\": (base: \"Wide\"),"))
        .collect();
    let text = file_of(&format!(
        "\"Wide\": (components: [Nothing], parts: [{}]), {variants}",
        "(),".repeat(999)
    ));
    assert!(
        outcome(&mut Project::new(), text)
            .unwrap_err()
            .contains("1000000 entities")
    );
}

#[test]
fn entries_are_counted_before_any_is_read() {
    // Reading would stop at the first, which names no component.
    let text = format!(
        "(scene: [(components: [Nothing]), {}])",
        "(),".repeat(999_999)
    );
    let mut project = Project::new();
    assert!(
        outcome(&mut project, text)
            .unwrap_err()
            .contains("1000000 entities")
    );
}
