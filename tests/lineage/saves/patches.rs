//! A save meets prefabs and models that have been edited since.

use bevy::{log::Level, prelude::*};
use bevy_lineage::prelude::*;
use scenes::model::Model;

use super::*;
use crate::{
    files::project::{MAIN, Project},
    logs,
};

/// A level of entries without names, each a prefab at a place.
fn level(entries: &[(&str, u32)]) -> (Project, Entity) {
    let entry = |(base, x): &(&str, u32)| {
        format!(r#"(base: "{base}", components: [Transform(translation: ({x}, 0, 0))]),"#)
    };
    let mut project = Project::new();
    let prefabs = r#""Tree": (components: [Health(1)]), "Boss": (components: [Health(90)]), "Chest": (components: [Health(5)])"#;
    let scene = String::from_iter(entries.iter().map(entry));
    project.write(
        MAIN,
        format!("(prefabs: {{ {prefabs} }}, scene: [{scene}])"),
    );
    let root = project.instance(MAIN);
    (project, root)
}

/// The boss is dead, and the second tree has been felled.
fn save_after_the_fight() -> String {
    let (mut game, root) = level(&[("Boss", 1), ("Chest", 2), ("Tree", 3), ("Tree", 4)]);
    let parts = game.children(root);
    game.despawn(parts[0]);
    game.set(parts[3], Health(0));
    game.instances_to_ron(&[root]).unwrap()
}

/// Each entry's place and health.
fn load_into(entries: &[(&str, u32)]) -> Result<Vec<(f32, u32)>, String> {
    let (mut game, _) = level(entries);
    let loaded = game.instances_from_ron(&save_after_the_fight());
    let parts = game
        .children(loaded.map_err(|it| it.to_string())?[0])
        .into_iter();
    let describe = |it| {
        (
            game.own::<Transform>(it).unwrap().translation.x,
            game.own::<Health>(it).unwrap().0,
        )
    };
    Ok(parts.map(describe).collect())
}

#[test]
fn entries_without_names_are_known_again_after_others_have_come_or_moved() {
    assert_eq!(
        load_into(&[
            ("Tree", 9),
            ("Boss", 1),
            ("Chest", 2),
            ("Tree", 3),
            ("Tree", 4)
        ]),
        Ok(vec![(9.0, 1), (2.0, 5), (3.0, 1), (4.0, 0)])
    );
    assert_eq!(
        load_into(&[("Tree", 4), ("Chest", 2), ("Boss", 7)]),
        Ok(vec![(4.0, 0), (2.0, 5)])
    );
}

#[test]
fn an_entry_that_cannot_be_told_from_others_is_an_omission() {
    let lost = load_into(&[("Boss", 1), ("Chest", 2), ("Tree", 3)]);
    assert_says(lost.unwrap_err(), &["surely", "on_missing"]);
    let mixed = load_into(&[("Boss", 1), ("Tree", 6), ("Tree", 7), ("Tree", 8)]);
    assert_says(mixed.unwrap_err(), &["surely"]);
}

#[test]
fn a_component_that_the_prefab_has_lost_is_not_filled_with_zeros() {
    #[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
    #[reflect(Component, Default)]
    struct Vigour {
        now: u32,
        most: u32,
    }
    let (mut game, mut next) = (Game::new(), next_run());
    let prefab = game.prefab((Name::new("Ox"), Vigour { now: 50, most: 50 }));
    let root = game.add(IsA(prefab));
    game.get_mut::<Vigour>(root).unwrap().now = 20;
    let text = game.instances_to_ron(&[root]).unwrap();

    next.prefab(Name::new("Ox"));
    assert_says(
        next.instances_from_ron(&text).unwrap_err(),
        &["no `Vigour`"],
    );
    next.insert_resource(SaveSettings::default().with_on_missing(OnMissing::LoadTheRest));
    let root = next.instances_from_ron(&text).unwrap()[0];
    assert_eq!(next.own::<Vigour>(root), None);
    logs::assert_one(Level::WARN, &["no `Vigour`"]);
}

fn with_clips(names: &[&str]) -> Project {
    let mut model = Model::default();
    let (skin, joint) = (
        model.add_box(None, "skin", Vec3::ZERO, Srgba::RED),
        model.add_node(None, "joint", Vec3::ZERO),
    );
    for (index, name) in names.iter().enumerate() {
        model.add_skin(skin, joint);
        model.name_animation(index, name);
    }
    let project = Project::full();
    project.write("worm.glb", model.glb());
    project
}

fn clip_path(game: &Game, entity: Entity) -> String {
    game.get::<ClipPlayer>(entity)
        .unwrap()
        .clip()
        .path()
        .unwrap()
        .to_string()
}

#[test]
fn a_clip_is_saved_by_its_name() {
    let mut game = with_clips(&["Idle", "Walk"]);
    let player = ClipPlayer::new(game.server().load("worm.glb#Animation1"));
    let root = game.add(player);
    let text = game.instances_to_ron(&[root]).unwrap();
    assert_says(&text, &["worm.glb#Walk"]);

    let mut next = with_clips(&["Bite", "Idle", "Walk"]);
    let root = next.instances_from_ron(&text).unwrap()[0];
    assert_eq!(clip_path(&next, root), "worm.glb#Animation2");
    let error = with_clips(&["Idle", "Walks"])
        .instances_from_ron(&text)
        .unwrap_err();
    assert_says(error, &["no animation `Walk`", "`Walks`"]);
}

#[test]
fn a_prefab_file_names_a_clip_and_follows_a_new_export() {
    let mut game = with_clips(&["Idle", "Walk"]);
    let root = game.instance_of(
        "Worm",
        r#""Worm": (components: [ClipPlayer(clip: "worm.glb#Walk")])"#,
    );
    assert_eq!(clip_path(&game, root), "worm.glb#Animation1");
    let export = with_clips(&["Walk", "Idle"]).folder;
    game.save(
        "worm.glb",
        std::fs::read(export.path().join("worm.glb")).unwrap(),
    );
    game.until(|game| clip_path(game, root) == "worm.glb#Animation0");
}

#[test]
fn a_new_tree_does_not_get_the_damage_of_one_that_has_been_taken_out() {
    let (mut game, root) = level(&[("Tree", 1), ("Tree", 2), ("Tree", 3)]);
    let middle = game.children(root)[1];
    game.set(middle, Health(0));
    let text = game.instances_to_ron(&[root]).unwrap();
    let (mut next, _) = level(&[("Tree", 1), ("Tree", 3), ("Tree", 9)]);
    assert_says(next.instances_from_ron(&text).unwrap_err(), &["surely"]);
    let (mut next, _) = level(&[("Tree", 1), ("Tree", 9), ("Tree", 3)]);
    let root = next.instances_from_ron(&text).unwrap()[0];
    assert_eq!(next.own(next.children(root)[1]), Some(Health(0)));
}

#[test]
fn a_relationship_whose_target_has_gone_is_left_out() {
    use super::hidden_state::InBag;
    let mut game = Game::new();
    game.insert_resource(SaveSettings::default().with_on_missing(OnMissing::LoadTheRest));
    let text = r#"(instances: [(id: 0, base: "Gone"), (components: [InBag(Instance(0))]), (components: [InBag(Placeholder)])])"#;
    let roots = game.instances_from_ron(text).unwrap();
    assert_eq!(
        Vec::from_iter(roots.iter().map(|&it| game.get::<InBag>(it).is_some())),
        [false; 2]
    );
}

#[test]
fn a_later_type_of_the_same_name_does_not_break_a_save() {
    #[derive(Component, Reflect)]
    #[reflect(Component, no_auto_register)]
    #[type_name = "Health"]
    #[type_path = "later"]
    struct Later;

    let mut game = Game::new();
    let root = game.add(Health(3));
    let text = game.instances_to_ron(&[root]).unwrap();
    game.app.register_type::<Later>();
    let root = game.instances_from_ron(&text).unwrap()[0];
    assert_eq!(game.own(root), Some(Health(3)));
}
