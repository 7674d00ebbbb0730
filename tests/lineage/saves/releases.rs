//! Files that releases have written. Every later release must load them. Never edit one.

use bevy::{camera::visibility::RenderLayers, prelude::*};
use bevy_lineage::prelude::*;

use super::{
    kinds::{Preset, Value, Whole, samples},
    *,
};
use crate::{
    files::project::{MAIN, Project},
    logs,
};

/// `named` finds the entity of a name. 0.1.1 refused to write the `Integers`.
fn assert_kinds(game: &mut Project, named: impl Fn(&mut Project, &str) -> Entity) {
    for (index, value) in samples().into_iter().enumerate() {
        if !matches!(value, Value::Integers(..)) {
            let entity = named(game, &index.to_string());
            assert_eq!(game.own(entity), Some(Whole(value)));
        }
    }
    let [layers, label, lamp, sprite] =
        ["layers", "label", "lamp", "sprite"].map(|it| named(game, it));
    assert_eq!(game.own(layers), Some(RenderLayers::from_layers(&[1, 70])));
    assert_eq!(game.get::<Text2d>(label).unwrap().0, "12");
    assert_eq!(game.get::<PointLight>(lamp).unwrap().range, 3.0);
    let image = &game.get::<Sprite>(sprite).unwrap().image;
    assert_eq!(image.path().unwrap().to_string(), "it's.png");
}

fn with_image() -> Project {
    let project = Project::full();
    image::RgbaImage::new(1, 1)
        .save(project.folder.path().join("it's.png"))
        .unwrap();
    project
}

#[test]
fn a_save_loads_that_0_1_1_wrote_and_could_not_read() {
    type Presets = Swarm<Preset>;
    let mut game = with_image();
    game.app.register_type::<Presets>();
    let tent = game.prefab(Name::new("Tent"));
    game.child(tent, "o'clock", Transform::default());
    let roots = game
        .instances_from_ron(include_str!("kinds_0_1_1.save.ron"))
        .unwrap();
    let named = |game: &mut Project, name: &str| {
        let is_it = |it: &&Entity| game.get::<Name>(**it).unwrap().as_str() == name;
        *roots.iter().find(is_it).unwrap()
    };
    assert_kinds(&mut game, named);
    let [swarm, tent] = ["swarm", "tent"].map(|it| named(&mut game, it));
    assert_eq!(
        game.get::<Presets>(swarm).unwrap().data(),
        [Preset::default()]
    );
    assert_eq!(
        game.own(game.children(tent)[0]),
        Some(Transform::from_xyz(4.0, 0.0, 0.0))
    );
    logs::assert_quiet();
}

#[test]
fn a_prefab_file_loads_that_0_1_1_wrote_and_could_not_read() {
    let mut game = with_image();
    game.write(MAIN, include_str!("kinds_0_1_1.prefab.ron"));
    assert_kinds(&mut game, |game, name| {
        game.instance(&format!("{MAIN}#{name}"))
    });
}

#[test]
fn a_save_of_version_2_loads() {
    let mut game = Project::new();
    let prefab = soldier(&mut game);
    // The legs have changed places since the save.
    let legs = game.children(prefab);
    game.entity_mut(prefab).insert_children(0, &legs[2..]);
    game.prefab((Name::new("Brave"), Speed(1)));
    game.app.follow_by_field::<Stats>();
    let [hero, axe, cup] = game
        .instances_from_ron(include_str!("version_2.save.ron"))
        .unwrap()[..]
    else {
        panic!("it has three roots");
    };
    assert_eq!(game.outline(hero), "leg arm(_) leg");
    assert_eq!(game.own(game.children(hero)[0]), Some(Health(0)));
    assert_eq!(game.own(hero), Some(Aim(game.at(prefab, "arm/hand"))));
    assert_eq!(
        game.get::<super::hidden_state::Bag>(hero)
            .unwrap()
            .collection(),
        &[cup, axe]
    );
    assert_eq!(game.color(axe), Srgba::RED);
    assert_eq!(
        game.own::<MeshMaterial3d<StandardMaterial>>(axe),
        game.own(cup)
    );
    assert!(
        game.entity(game.children(cup)[0])
            .contains::<bevy::ecs::entity_disabling::Disabled>()
    );

    game.set(prefab, (stats(9, 9.0), Health(11)));
    game.refresh_instances(prefab);
    assert_eq!(
        (game.own(hero), game.own(hero), game.own(hero)),
        (Some(stats(9, 0.5)), Some(Health(10)), Some(Speed(1)))
    );
    logs::assert_quiet();
}
