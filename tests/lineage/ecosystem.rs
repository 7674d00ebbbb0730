//! The plugins beside the rest of Bevy.

use bevy::{
    animation::{AnimatedBy, AnimationTargetId, animated_field},
    prelude::*,
};
use bevy_lineage::{
    asset::PrefabAssetPlugin,
    groups::GroupsPlugin,
    hierarchy::HierarchyPlugin,
    instancing::{InstancingPlugin, InstancingProxy, InstancingStats},
    prefab::PrefabPlugin,
    prelude::*,
    streaming::StreamingPlugin,
    transform::PropagationPlugin,
};
use harness::{Device, Offscreen};

use crate::{fixture::*, logs};

fn offscreen(lineage: bool) -> Offscreen {
    logs::install();
    Offscreen {
        device: Device::Noop,
        size: UVec2::new(400, 300),
        lineage,
    }
}

/// What `observe` sees of a tree after some frames: without the plugins, with them, and as an
/// instance. All three must agree.
fn same_three_ways<T: PartialEq + std::fmt::Debug>(
    build: impl Fn(&mut Game, Entity),
    observe: impl Fn(&Game, Entity) -> T,
) -> T {
    let [stock, plain, instance] =
        [(false, false), (true, false), (true, true)].map(|(lineage, as_prefab)| {
            let mut game = Game {
                app: offscreen(lineage).build(logs::watch),
            };
            game.add((Camera2d, IsDefaultUiCamera));
            let mut root = if as_prefab {
                game.prefab(())
            } else {
                game.add(())
            };
            build(&mut game, root);
            if as_prefab {
                root = game.add(IsA(root));
            }
            (0..12).for_each(|_| game.update());
            // Bevy's atmosphere always warns of the noop device.
            let warnings = logs::take(bevy::log::Level::WARN);
            assert!(
                warnings
                    .iter()
                    .all(|warning| warning.starts_with("AtmospherePlugin")),
                "{warnings:?}"
            );
            logs::assert_quiet();
            observe(&game, root)
        });
    assert_eq!(stock, plain);
    assert_eq!(stock, instance);
    stock
}

fn descendants(game: &Game, root: Entity) -> Vec<Entity> {
    std::iter::once(root)
        .chain(
            game.children(root)
                .into_iter()
                .flat_map(|child| descendants(game, child)),
        )
        .collect()
}

#[test]
fn ui_is_laid_out_the_same_with_the_plugins_and_inside_a_prefab() {
    let build = |game: &mut Game, root| {
        game.set(
            root,
            Node {
                width: percent(100),
                flex_wrap: FlexWrap::Wrap,
                padding: UiRect::all(px(7)),
                ..default()
            },
        );
        for index in 0..40 {
            let cell = game.add((
                ChildOf(root),
                Node {
                    width: px(20 + index),
                    margin: UiRect::all(px(2)),
                    ..default()
                },
            ));
            game.add((ChildOf(cell), Text::new(index.to_string())));
        }
    };
    let boxes = same_three_ways(build, |game, root| {
        let place = |node| {
            (
                game.own::<ComputedNode>(node).unwrap().size,
                game.own::<UiGlobalTransform>(node).unwrap().translation,
            )
        };
        descendants(game, root)
            .into_iter()
            .map(place)
            .collect::<Vec<_>>()
    });
    assert_eq!((boxes.len(), boxes[0].0.x), (81, 400.0));
    assert!(boxes.iter().all(|(size, _)| size.min_element() > 0.0));
}

#[test]
fn an_animation_plays_the_same_with_the_plugins_and_inside_a_prefab() {
    let build = |game: &mut Game, root| {
        let (target, mut clip) = (
            AnimationTargetId::from_name(&Name::new("arm")),
            AnimationClip::default(),
        );
        let path = UnevenSampleAutoCurve::new([(0.0, Vec3::ZERO), (1.0, Vec3::X * 6.0)]).unwrap();
        clip.add_curve_to_target(
            target,
            AnimatableCurve::new(animated_field!(Transform::translation), path),
        );
        let (graph, index) = AnimationGraph::from_clip(game.add_asset(clip));
        let (graph, mut player) = (
            AnimationGraphHandle(game.add_asset(graph)),
            AnimationPlayer::default(),
        );
        player.play(index);
        game.set(root, (graph, player, Transform::from_xyz(0.0, 1.0, 0.0)));
        let arm = game.child(
            root,
            "arm",
            (target, AnimatedBy(root), Transform::default()),
        );
        game.child(arm, "hand", Transform::from_xyz(0.0, 0.0, 2.0));
    };
    let hand = same_three_ways(build, |game, root| {
        game.own::<GlobalTransform>(descendants(game, root)[2])
            .unwrap()
            .translation()
    });
    assert!(hand.x > 0.5 && (hand.y, hand.z) == (1.0, 2.0), "{hand}");
}

#[test]
fn public_components_are_registered_for_reflection() {
    use std::any::TypeId;

    let mut game = Game::new();
    game.app
        .register_type::<(OptOut<Attack>, AutoOverride<Attack>, Swarm<u32>)>();
    let registry = game.resource::<AppTypeRegistry>().read();
    macro_rules! assert_registered {
        ($($component:ty),+) => {$(
            assert!(registry.get_type_data::<ReflectComponent>(TypeId::of::<$component>()).is_some(), stringify!($component));
        )+};
    }
    assert_registered!(
        Prefab,
        IsA,
        Mixins,
        Instanced,
        GroupedChildren,
        PrefabSource,
        AtlasIndex,
        SpriteTint,
        InstancingProxy,
        StreamProgress
    );
    assert_registered!(OptOut<Attack>, AutoOverride<Attack>, Swarm<u32>);
}

#[test]
fn the_plugins_work_in_any_order_before_or_after_bevys_and_in_several_apps() {
    let mut plugins: [fn(&mut App) -> &mut App; 7] = [
        |app| app.add_plugins(GroupsPlugin),
        |app| app.add_plugins(HierarchyPlugin),
        |app| app.add_plugins(PrefabPlugin),
        |app| app.add_plugins(PropagationPlugin),
        |app| app.add_plugins(InstancingPlugin),
        |app| app.add_plugins(PrefabAssetPlugin),
        |app| app.add_plugins(StreamingPlugin),
    ];
    let mut rng = fastrand::Rng::with_seed(9);
    let mut games = [0, 2, 5, 7].map(|first| {
        rng.shuffle(&mut plugins);
        let (early, late) = plugins.split_at(first);
        let mut app = App::new();
        early.iter().for_each(|add| _ = add(&mut app));
        let mut game = Game {
            app: offscreen(false).build_on(app, |app| {
                logs::watch(app);
                late.iter().for_each(|add| _ = add(app))
            }),
        };
        let look = (
            Mesh3d(game.add_asset(Cuboid::default())),
            MeshMaterial3d::<StandardMaterial>(game.add_asset(Color::WHITE)),
        );
        let prefab = game.prefab((Instanced, Sprite::default()));
        game.child(prefab, "body", (look, Transform::from_xyz(1.0, 0.0, 0.0)));
        game.add((Camera3d::default(), Transform::from_xyz(0.0, 0.0, 10.0)));
        game.add((
            Camera2d,
            Camera {
                order: 1,
                ..default()
            },
        ));
        game.spawn_instances(prefab, [(); 40]);
        game
    });
    for _ in 0..5 {
        games.iter_mut().for_each(Game::update);
    }
    for game in &mut games {
        let stats = *game.resource::<InstancingStats>();
        assert_eq!((stats.instances, stats.groups, stats.draws), (80, 2, 2));
        assert!(assert_propagated(game) > 80);
    }
    assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0]);
}
