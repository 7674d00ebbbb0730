//! Files as people and their editors save them.

use bevy::prelude::*;

use super::project::*;
use crate::{fixture::Health, logs};

const PLAIN: &str = r#"(
    // Der Anführer
    prefabs: {
        "Räuber 山": (
            components: [Health(3), Transform(translation: (1.0, 0.5, 0.0))],
            parts: [(name: "Hut ☂")]
        )
    }
)
"#;

#[track_caller]
fn assert_loads(bytes: impl AsRef<[u8]>) {
    let mut project = Project::new();
    project.write("süß.prefab.ron", bytes);
    let robber = project.instance("süß.prefab.ron#Räuber 山");
    assert_eq!(project.own(robber), Some(Health(3)));
    assert_eq!(
        project.own(robber),
        Some(Transform::from_xyz(1.0, 0.5, 0.0))
    );
    assert_eq!(project.outline(robber), "Hut ☂");
    logs::assert_quiet();
}

#[test]
fn a_byte_order_mark() {
    assert_loads(format!("\u{feff}{PLAIN}"));
}

#[test]
fn other_line_ends() {
    assert_loads(PLAIN.replace('\n', "\r\n"));
    assert_loads(PLAIN.replace('\n', "\r"));
}

#[test]
fn tabs_and_trailing_commas() {
    assert_loads(
        PLAIN
            .replace("    ", "\t")
            .replace(")]", ",),]")
            .replace("]\n", "],\n")
            .replace("}\n", "},\n"),
    );
}

#[test]
fn comments_anywhere() {
    let text = PLAIN
        .replace('(', " /* it's ( \\ */ ( // \"Health\n")
        .replace(':', "/* : */:/* [ */");
    assert_loads(text + "// the end");
}

#[test]
fn whole_numbers_for_floats() {
    assert_loads(
        PLAIN
            .replace("1.0", "1")
            .replace("0.0", "0")
            .replace("0.5", ".5"),
    );
}

#[test]
fn the_habits_of_other_ron_files() {
    let text = PLAIN
        .replace("(1.0, 0.5, 0.0)", "Vec3(x: 1.0, y: 0.5, z: 0.0)")
        .replace("\"Hut ☂\"", "r#\"Hut ☂\"#");
    assert_loads(format!("#![enable(implicit_some)]\nPrefabs{text}"));
}

#[test]
fn utf_16() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let units = format!("\u{feff}{PLAIN}")
            .encode_utf16()
            .flat_map(order)
            .collect::<Vec<_>>();
        assert_loads(units);
    }
}

#[test]
fn utf_16_without_its_mark_and_utf_32_are_named_as_the_cause() {
    let marked = format!("\u{feff}{PLAIN}");
    let files: [Vec<u8>; 4] = [
        PLAIN.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        PLAIN.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked
            .chars()
            .flat_map(|it| u32::from(it).to_le_bytes())
            .collect(),
        marked
            .chars()
            .flat_map(|it| u32::from(it).to_be_bytes())
            .collect(),
    ];
    for bytes in files {
        let mut project = Project::new();
        project.write(MAIN, bytes);
        let error = project.outcome(&project.load(MAIN)).unwrap_err();
        assert!(
            error.contains("byte order mark") && error.contains("as UTF-8"),
            "{error}"
        );
    }
}

#[test]
fn another_encoding_is_named_as_the_cause() {
    let mut project = Project::new();
    project.write(MAIN, b"(\n// Anf\xFChrer\n)");
    let error = project.outcome(&project.load(MAIN)).unwrap_err();
    assert!(
        error.contains("main.prefab.ron:2:7") && error.contains("as UTF-8"),
        "{error}"
    );
}

#[test]
fn backslashes_in_paths() {
    for path in [
        r"units\\new\\tank.prefab.ron",
        r"units\new\tank.prefab.ron",
        r".\units\new\tank.prefab.ron",
    ] {
        let mut project = Project::new();
        project.write(
            "units/new/tank.prefab.ron",
            file_of(r#""Tank": (parts: [(name: "gun", parts: [(name: "tip")])])"#),
        );
        let tank = project.instance_of("Mine", &format!(
            r#""Mine": (base: "{path}#Tank", overrides: {{ "gun\tip": (components: [Inventory(items: ["a\tb\\\"\u{{e9}}"], mark: ('\n', true))]) }})"#
        ));
        let inventory: Inventory = project.own(project.at(tank, "gun/tip")).unwrap();
        assert_eq!(
            (&*inventory.items[0], inventory.mark.0),
            ("a\tb\\\"é", '\n')
        );
    }
}

#[test]
fn an_empty_file_is_an_empty_scene() {
    for text in [
        "",
        "\u{feff}",
        " \n\t",
        "// later",
        "()",
        "(prefabs: {}, scene: [])",
    ] {
        let mut project = Project::new();
        project.write(MAIN, text);
        let scene = project.instance(MAIN);
        assert_eq!(project.outline(scene), "");
        logs::assert_quiet();
    }
}
