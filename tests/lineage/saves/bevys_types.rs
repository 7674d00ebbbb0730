//! The components that a default Bevy app has.

use bevy::{
    camera::{primitives::Sphere, visibility::RenderLayers},
    ecs::reflect::ReflectResource,
    prelude::*,
    reflect::TypeRegistry,
};
use bevy_lineage::prelude::*;
use bevy_lineage_format::internal::{
    DERIVED_BESIDE, DERIVED_COMPONENTS, UNWRITABLE, VECTOR_MODULE,
};
use scenes::model::Model;

use super::assert_says;
use crate::{
    files::project::{MAIN, Project},
    logs,
};

#[test]
fn the_types_that_are_known_by_name_exist() {
    let project = Project::full();
    let registry = project.resource::<AppTypeRegistry>().read();
    let beside = DERIVED_BESIDE.iter().flat_map(|&(a, b)| [a, b]);
    let mut unknown = Vec::from_iter(
        DERIVED_COMPONENTS
            .iter()
            .copied()
            .chain(beside)
            .chain(UNWRITABLE),
    );
    unknown.retain(|&path| {
        (registry.iter()).all(|it| it.type_info().type_path().split('<').next() != Some(path))
    });
    assert_eq!(unknown, [""; 0]);
    assert!(<Vec3 as TypePath>::type_path().starts_with(VECTOR_MODULE));
}

/// Gives each number and each `bool` in a value another value.
fn disturb(value: &mut dyn PartialReflect) {
    use bevy::reflect::ReflectMut;
    if let Some(number) = value.try_downcast_mut::<f32>() {
        *number = *number * 0.5 + 0.125;
    } else if let Some(number) = value.try_downcast_mut::<u32>() {
        *number ^= 1;
    } else if let Some(flag) = value.try_downcast_mut::<bool>() {
        *flag = !*flag;
    } else if let Some(text) = value.try_downcast_mut::<String>() {
        text.push('x');
    }
    let visit = |field: Option<&mut dyn PartialReflect>| field.map(disturb).is_some();
    match value.reflect_mut() {
        ReflectMut::Struct(it) => _ = (0..).all(|index| visit(it.field_at_mut(index))),
        ReflectMut::TupleStruct(it) => _ = (0..).all(|index| visit(it.field_mut(index))),
        ReflectMut::Enum(it) => _ = (0..).all(|index| visit(it.field_at_mut(index))),
        ReflectMut::List(it) => _ = (0..).all(|index| visit(it.get_mut(index))),
        _ => {}
    }
}

/// Of each of Bevy's components that has a default: that, and a value that differs everywhere.
fn samples(registry: &TypeRegistry) -> Vec<(ReflectComponent, Box<dyn Reflect>)> {
    let mut all = Vec::new();
    for (type_, component) in registry.iter_with_data::<ReflectComponent>() {
        let path = type_.type_info().type_path();
        let is_stated = path.starts_with("bevy_")
            && !path.starts_with("bevy_lineage")
            && !type_.contains::<ReflectResource>()
            && !DERIVED_COMPONENTS.contains(&path)
            && !type_.type_info().is::<Children>();
        if let Some(default) = type_.data::<ReflectDefault>().filter(|_| is_stated) {
            let mut disturbed = default.default();
            disturb(disturbed.as_partial_reflect_mut());
            if let Some(camera) = disturbed.downcast_mut::<Camera>() {
                camera.computed = bevy::camera::ComputedCameraValues::default();
            }
            all.extend([default.default(), disturbed].map(|it| (component.clone(), it)));
        }
    }
    all.sort_by_key(|(_, value)| value.reflect_type_path().to_owned());
    all
}

#[test]
fn each_of_bevys_components_comes_back_or_is_refused() {
    let (mut game, mut next) = (Project::full(), Project::full());
    let registry = game.resource::<AppTypeRegistry>().clone();
    let (samples, mut refused, mut changed) = (samples(&registry.read()), Vec::new(), Vec::new());
    assert!(samples.len() > 300);
    for (component, value) in &samples {
        let (root, name) = (game.add(()), value.reflect_short_type_path());
        component.insert(
            &mut game.entity_mut(root),
            value.as_partial_reflect(),
            &registry.read(),
        );
        match game.instances_to_ron(&[root]) {
            Ok(text) => {
                let loaded = next.instances_from_ron(&text);
                let loaded = loaded.unwrap_or_else(|error| panic!("{error}\n{text}"))[0];
                let [old, new] = [game.entity(root), next.entity(loaded)]
                    .map(|it| format!("{:?}", component.reflect(it)));
                if old != new {
                    changed.push(format!("{old}\n{new}\n{text}"));
                }
            }
            Err(error) => {
                assert!(!error.to_string().contains("Derive"), "{error}");
                refused.push(format!("{name} {error}"));
            }
        }
    }
    refused.dedup();
    assert!(changed.is_empty(), "{}", changed.join("\n"));
    assert_eq!(refused, [""; 0]);
}

fn usual_entities(world: &mut World) -> Vec<Entity> {
    let layers = RenderLayers::from_layers(&[1, 70]);
    let camera = Camera {
        order: 2,
        ..default()
    };
    let button = (
        Button,
        Node {
            width: px(80),
            ..default()
        },
        children![Text::new("Play")],
    );
    vec![
        world.spawn((Camera3d::default(), camera, layers)).id(),
        world.spawn(Camera2d).id(),
        world.spawn(button).id(),
        world.spawn((Text2d::new("12"), TextColor::BLACK)).id(),
        world
            .spawn(Sprite::from_color(Color::BLACK, Vec2::ONE))
            .id(),
        world
            .spawn(PointLight {
                range: 3.0,
                ..default()
            })
            .id(),
        world.spawn(SpotLight::default()).id(),
        world.spawn(DirectionalLight::default()).id(),
    ]
}

#[track_caller]
fn assert_usual(game: &Project, roots: &[Entity]) {
    assert_eq!(
        game.own(roots[0]),
        Some(RenderLayers::from_layers(&[1, 70]))
    );
    assert_eq!(game.get::<Camera>(roots[0]).unwrap().order, 2);
    assert_eq!(
        game.get::<Text>(game.children(roots[2])[0]).unwrap().0,
        "Play"
    );
    assert_eq!(game.get::<Text2d>(roots[3]).unwrap().0, "12");
    assert_eq!(game.get::<PointLight>(roots[5]).unwrap().range, 3.0);
}

#[test]
fn cameras_lights_and_interfaces_come_back_without_what_bevy_works_out() {
    let mut game = crate::instancing::rendering(|_| {});
    let roots = usual_entities(&mut game);
    // The image that they are drawn into has no file.
    game.insert_resource(SaveSettings::default().leave_out::<bevy::camera::RenderTarget>());
    (0..3).for_each(|_| game.update());
    assert!(game.entity(roots[5]).contains::<Sphere>());
    let text = game.instances_to_ron(&roots).unwrap();
    assert!(
        ["Sphere", "Aabb", "Computed", "computed", "Frust"]
            .iter()
            .all(|it| !text.contains(it)),
        "{text}"
    );

    let mut next = Project::full();
    let loaded = next.instances_from_ron(&text).unwrap();
    assert_usual(&next, &loaded);
}

#[test]
fn cameras_lights_and_interfaces_come_back_from_a_prefab_file() {
    let mut game = Project::full();
    let prefabs = usual_entities(&mut game);
    for (index, &prefab) in prefabs.iter().enumerate() {
        game.set(prefab, (Prefab, Name::new(format!("P{index}"))));
    }
    game.update();
    let mut next = Project::full();
    next.write(MAIN, game.prefabs_to_ron(&prefabs).unwrap());
    let roots =
        Vec::from_iter((0..prefabs.len()).map(|it| next.instance(&format!("{MAIN}#P{it}"))));
    assert_usual(&next, &roots);
}

#[test]
fn a_scene_of_bevys_comes_back_once_and_is_refused_if_it_has_been_changed() {
    let mut model = Model::default();
    model.add_box(None, "lid", Vec3::Y, Srgba::RED);
    let [mut game, mut next] = [(); 2].map(|()| Project::full());
    [&game, &next]
        .iter()
        .for_each(|it| it.write("chest.glb", model.glb()));
    let scene = WorldAssetRoot(game.server().load("chest.glb#Scene0"));
    let root = game.add(scene);
    game.until(|it| it.lookup(root, "**/lid").is_some());
    game.update();
    game.child(root, "key", ());

    let loaded = next
        .instances_from_ron(&game.instances_to_ron(&[root]).unwrap())
        .unwrap()[0];
    next.until(|it| it.lookup(loaded, "**/lid").is_some());
    assert_eq!(next.children(loaded).len(), 2);
    assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0]);

    game.entity_mut(root).disable_tree();
    let text = game.instances_to_ron(&[root]).unwrap();
    let loaded = next.instances_from_ron(&text).unwrap()[0];
    next.update();
    next.entity_mut(loaded).enable_tree();
    next.until(|it| it.lookup(loaded, "**/lid").is_some());

    let lid = game.at(root, "**/lid");
    game.set(lid, Transform::from_xyz(0.0, 5.0, 0.0));
    assert_says(
        game.instances_to_ron(&[root]).unwrap_err(),
        &["lid", "`Transform`", "PrefabSource"],
    );
}

#[test]
fn what_bevy_can_write_only_in_part_is_refused() {
    let mut game = Project::full();
    let image = Sprite::from_image(game.add_asset(Image::default()));
    let lens = Projection::custom(PerspectiveProjection::default());
    for (root, name) in [
        (game.add(image), "`Image`"),
        (game.add(lens), "`CustomProjection`"),
    ] {
        assert_says(game.instances_to_ron(&[root]).unwrap_err(), &[name]);
    }
}
