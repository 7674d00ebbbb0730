//! Systems that ask for meshes find them on instances. The queries are those of real crates, which
//! `tests/other_crates` tries too.

use bevy::{
    camera::{
        primitives::Aabb,
        visibility::{NoCpuCulling, VisibilityClass},
    },
    log::Level,
    picking::mesh_picking::ray_cast::MeshRayCast,
    prelude::*,
    render::{Extract, ExtractSchedule, RenderApp},
};
use bevy_lineage::prelude::*;

use crate::{
    files::project::Project,
    fixture::*,
    instancing::{next_frame, rendering},
    logs,
};

type Paint = MeshMaterial3d<StandardMaterial>;

#[derive(Component, Reflect, Clone, Default)]
#[reflect(Component, Default)]
struct Outline;

/// Its system replaces it with a `Solid`.
#[derive(Component, Clone)]
struct WantsCollider;

#[derive(Component, Clone)]
struct Solid;

/// Its system gives a `Solid` to each mesh below it, once.
#[derive(Component, Clone)]
struct WantsColliders;

#[derive(Resource, Default)]
struct Seen(usize);

fn outline(outlined: Query<(&Outline, &Mesh3d)>, mut seen: ResMut<Seen>) {
    seen.0 = outlined.iter().count();
}

fn make_colliders(
    wanted: Query<Entity, With<WantsCollider>>,
    meshes: Query<&Mesh3d>,
    mut commands: Commands,
) {
    for entity in &wanted {
        meshes.get(entity).expect("it has a mesh");
        commands
            .entity(entity)
            .remove::<WantsCollider>()
            .insert(Solid);
    }
}

fn make_all_colliders(
    wanted: Query<Entity, With<WantsColliders>>,
    children: Query<&Children>,
    meshes: Query<&Mesh3d>,
    mut commands: Commands,
) {
    for top in &wanted {
        for part in children
            .iter_descendants(top)
            .filter(|&it| meshes.contains(it))
        {
            commands.entity(part).insert(Solid);
        }
        commands.entity(top).remove::<WantsColliders>();
    }
}

fn look(game: &mut Game) -> (Mesh3d, Paint) {
    let mesh = game.add_asset(Mesh::from(Cuboid::default()));
    (
        Mesh3d(mesh),
        MeshMaterial3d(game.add_asset(StandardMaterial::default())),
    )
}

/// A game with a camera, the prefab of a rock, and 100 rocks.
fn quarry(setup: impl FnOnce(&mut App)) -> (Game, Entity, Vec<Entity>) {
    let mut game = rendering(|app| setup(app.init_resource::<Seen>()));
    game.add((Camera3d::default(), Transform::from_xyz(0.0, 0.0, 10.0)));
    let look = look(&mut game);
    let rock = game.prefab((Name::new("Rock"), Instanced, look));
    let rocks = game.spawn_instances(rock, [(); 100]);
    (game, rock, rocks)
}

/// A folded prefab whose parts `wall` and `wall/sign` have meshes, and `shed` nests another.
fn house(game: &mut Game) -> Entity {
    let (look, at) = (look(game), (Transform::default(), Visibility::default()));
    let [house, shed] = ["House", "Shed"].map(|it| game.prefab((Name::new(it), Folded, at)));
    game.child(shed, "roof", look.clone());
    let wall = game.child(house, "wall", look.clone());
    game.child(wall, "sign", look);
    game.child(house, "shed", IsA(shed));
    house
}

fn paths(game: &mut Game) -> (usize, usize) {
    let stats = next_frame(game);
    (stats.instances, stats.fallbacks)
}

fn count<T: Component>(game: &mut Game) -> usize {
    game.query::<&T>().iter(game).count()
}

#[test]
fn outlining_one_rock_takes_that_one_off_the_fast_path_and_back() {
    let (mut game, _, rocks) = quarry(|app| _ = app.add_systems(Update, outline));
    assert_eq!(paths(&mut game), (100, 0));
    game.set(rocks[7], Outline);
    assert!(game.own::<Mesh3d>(rocks[7]).is_some() && game.own::<Paint>(rocks[7]).is_some());
    assert_eq!((paths(&mut game), game.resource::<Seen>().0), ((99, 1), 1));

    let audit = game.audit();
    for word in [
        "is lent its look",
        "1, such as",
        "`Mesh3d`",
        "lending::outline",
        "`Outline`",
    ] {
        assert!(audit.contains(word), "{audit}");
    }
    assert!(game.explain(rocks[7]).contains("lending::outline"));

    game.unset::<Outline>(rocks[7]);
    assert_eq!(
        (paths(&mut game), count::<Mesh3d>(&mut game)),
        ((100, 0), 0)
    );
    let rock = game.entity(rocks[7]);
    assert!(
        rock.contains::<NoCpuCulling>()
            && !rock.contains::<VisibilityClass>()
            && !rock.contains::<Aabb>()
    );
    assert!(
        logs::take(Level::WARN)
            .iter()
            .all(|it| !it.contains("plain query"))
    );
}

#[test]
fn a_system_that_looks_meshes_up_finds_them_however_its_component_has_come() {
    let (mut game, rock, rocks) = quarry(|app| _ = app.add_systems(Update, make_colliders));
    let variant = game.prefab((IsA(rock), WantsCollider));
    game.set(rocks[0], WantsCollider);
    for frame in 1..=2 {
        game.add((IsA(rock), WantsCollider));
        game.add(IsA(variant));
        game.spawn_instances(variant, [(); 40]);
        let late = game.add(WantsCollider);
        game.set(late, IsA(rock));
        game.commands().spawn((WantsCollider, IsA(rock)));
        game.flush();
        game.update();
        assert_eq!(count::<Solid>(&mut game), 1 + 44 * frame);
    }
    assert_eq!(
        (paths(&mut game), count::<Mesh3d>(&mut game)),
        ((188, 0), 0)
    );
}

#[test]
fn a_system_at_startup_finds_the_mesh_of_what_has_just_been_spawned() {
    let (mut game, rock, _) = quarry(|_| {});
    let spawn = move |mut commands: Commands| _ = commands.spawn((IsA(rock), Outline));
    game.app
        .add_systems(Startup, (spawn, outline).chain())
        .update();
    assert_eq!(game.resource::<Seen>().0, 1);
}

#[test]
fn a_system_that_is_added_later_is_served_too() {
    let (mut game, _, rocks) = quarry(|_| {});
    game.set(rocks[0], Outline);
    assert_eq!(paths(&mut game), (100, 0));
    game.app.add_systems(Update, outline);
    assert_eq!((paths(&mut game), game.resource::<Seen>().0), ((99, 1), 1));
}

#[test]
fn an_extraction_system_finds_the_mesh_from_its_first_run() {
    fn extract(outlined: Extract<Query<(&Outline, &Mesh3d)>>, mut seen: ResMut<Seen>) {
        seen.0 += outlined.iter().count();
    }
    fn extract_other(_: Extract<Query<(&Health, &GlobalTransform)>>) {}
    fn extract_shared(_: Extract<Query<(&Speed, Shared<Mesh3d>)>>) {}

    let (mut game, _, rocks) = quarry(|app| {
        let render_app = app.sub_app_mut(RenderApp).init_resource::<Seen>();
        render_app.add_systems(ExtractSchedule, (extract, extract_other, extract_shared));
    });
    game.set(rocks[0], Outline);
    game.set(rocks[1], (Health(1), Speed(1)));
    game.update();
    assert_eq!(paths(&mut game), (99, 1));
    assert_eq!(game.app.sub_app(RenderApp).world().resource::<Seen>().0, 2);
}

#[test]
fn queries_that_single_out_nothing_or_know_of_instances_get_no_loan() {
    fn by_place(_: Query<(&Name, &GlobalTransform, &Mesh3d)>) {}
    fn shared(_: Query<(&Outline, Shared<Mesh3d>, Shared<Paint>)>) {}
    fn owners(_: Query<(&Outline, &Mesh3d), Without<Instanced>>) {}
    fn ray(_: MeshRayCast, _: Query<&Outline>) {}
    fn counter(_: Query<(), With<Mesh3d>>, _: Query<&Outline>) {}

    let (mut game, _, rocks) =
        quarry(|app| _ = app.add_systems(Update, (by_place, shared, owners, ray, counter)));
    game.set(rocks[0], (Outline, Name::new("first")));
    assert_eq!(paths(&mut game), (100, 0));
}

#[test]
fn a_loan_follows_the_prefab_and_a_written_material_stays() {
    fn flash(mut hit: Query<&mut Paint, (With<Outline>, With<Health>)>, other: Res<Other>) {
        hit.iter_mut().for_each(|mut it| *it = other.0.clone());
    }
    #[derive(Resource)]
    struct Other(Paint);

    let (mut game, rock, rocks) = quarry(|app| _ = app.add_systems(Update, (outline, flash)));
    let [(mesh, paint), (_, other)] = [(); 2].map(|()| look(&mut game));
    game.insert_resource(Other(other.clone()));
    game.set(rocks[0], Outline);
    game.set(rocks[1], (Outline, Health(1)));
    game.update();
    game.set(rock, (mesh.clone(), paint.clone()));
    game.update();
    assert_eq!(
        (game.own(rocks[0]), game.own(rocks[0])),
        (Some(mesh.clone()), Some(paint))
    );
    game.unset::<Outline>(rocks[1]);
    game.update();
    assert_eq!(
        (game.own::<Mesh3d>(rocks[1]), game.own(rocks[1])),
        (None, Some(other))
    );

    game.despawn(rock);
    game.update();
    game.unset::<Outline>(rocks[0]);
    game.update();
    assert_eq!(game.own(rocks[0]), Some(mesh));
}

#[test]
fn a_server_lends_a_mesh_without_a_material_and_does_not_save_it() {
    let mut game = Game::new();
    game.app
        .init_resource::<Seen>()
        .add_systems(Update, outline);
    let [first, second] =
        [1, 2].map(|it| Mesh3d(Handle::from(bevy::asset::uuid::Uuid::from_u128(it))));
    let rock = game.prefab((Name::new("Rock"), Instanced, first));
    let instance = game.add((IsA(rock), Outline));
    game.update();
    assert_eq!(game.resource::<Seen>().0, 1);
    game.set(rock, second.clone());
    game.update();
    assert_eq!(game.own(instance), Some(second));
    game.child(rock, "moss", ());
    game.refresh_instances(rock);
    assert!(game.own::<Mesh3d>(instance).is_some());

    let text = game.instances_to_ron(&[instance]).unwrap();
    assert!(!text.contains("Mesh3d"), "{text}");
    let loaded = game.instances_from_ron(&text).unwrap()[0];
    assert!(game.own::<Mesh3d>(loaded).is_some());
    game.unset::<Outline>(instance);
    game.update();
    assert_eq!(game.own::<Mesh3d>(instance), None);
    logs::assert_quiet();
}

#[test]
fn a_2d_mesh_is_lent_too() {
    fn outline(outlined: Query<(&Outline, &Mesh2d)>, mut seen: ResMut<Seen>) {
        seen.0 = outlined.iter().count();
    }

    let mut game = rendering(|app| _ = app.init_resource::<Seen>().add_systems(Update, outline));
    game.add(Camera2d);
    let (mesh, paint) = (
        game.add_asset(Mesh::from(Circle::new(1.0))),
        game.add_asset::<ColorMaterial>(Color::WHITE),
    );
    let coin = game.prefab((Instanced, Mesh2d(mesh), MeshMaterial2d(paint)));
    let coins = game.spawn_instances(coin, [(); 100]);
    (0..3).for_each(|_| game.update());
    game.set(coins[0], Outline);
    assert_eq!(
        (next_frame(&mut game).instances, game.resource::<Seen>().0),
        (99, 1)
    );
    game.unset::<Outline>(coins[0]);
    assert_eq!(
        (
            next_frame(&mut game).instances,
            game.own::<Mesh2d>(coins[0])
        ),
        (100, None)
    );
}

#[test]
fn a_material_stays_with_an_entity_that_has_no_mesh_of_ours() {
    let (mut game, ..) = quarry(|_| {});
    let (mesh, paint) = look(&mut game);
    let statue = game.prefab((Folded, Transform::default()));
    game.child(statue, "meshlets", paint.clone());
    let variant = game.prefab(IsA(statue));
    game.set(game.at(variant, "meshlets"), mesh);
    let [plain, meshed] = [statue, variant].map(|it| game.add(IsA(it)));
    assert_eq!(game.own(game.at(plain, "meshlets")), Some(paint));
    assert_eq!(game.lookup(meshed, "meshlets"), None);
}

#[test]
fn a_component_that_needs_meshes_gets_them_below_a_folded_instance() {
    let (mut game, ..) = quarry(|app| {
        app.needs_meshes::<WantsColliders>()
            .add_systems(Update, make_all_colliders);
    });
    let house = house(&mut game);
    let variant = game.prefab((IsA(house), WantsColliders));
    game.update();
    game.add((IsA(house), WantsColliders));
    game.add(IsA(variant));
    let level = game.add((WantsColliders, Transform::default(), Visibility::default()));
    game.add((IsA(house), ChildOf(level)));
    let bystander = game.add(IsA(house));
    game.update();
    assert_eq!(count::<Solid>(&mut game), 9);
    assert_eq!((paths(&mut game).1, count::<Mesh3d>(&mut game)), (0, 0));
    assert_eq!(game.children(bystander), []);
    assert_eq!(logs::take(Level::ERROR), [""; 0]);
}

#[test]
fn an_instance_folds_again_when_its_meshes_are_no_longer_needed() {
    let (mut game, ..) = quarry(|app| _ = app.needs_meshes::<Outline>());
    let house = house(&mut game);
    let selection = game.add((Outline, Transform::default(), Visibility::default()));
    let [first, second, opened] = [(); 3].map(|()| game.add(IsA(house)));
    game.entity_mut(opened).unfold().insert(Outline);
    game.set(first, Outline);
    game.set(second, ChildOf(selection));
    assert_eq!(count::<Mesh3d>(&mut game), 9);
    assert_eq!(paths(&mut game), (100, 9));

    game.unset::<Outline>(first);
    game.unset::<Outline>(opened);
    game.unset::<ChildOf>(second);
    assert_eq!(paths(&mut game), (109, 0));
    let outlines = [first, second, opened].map(|it| game.outline(it));
    assert_eq!(outlines, ["", "", "wall(sign) shed"]);
}

#[test]
fn a_part_that_needs_meshes_gets_only_those_below_it() {
    let (mut game, ..) = quarry(|app| _ = app.needs_meshes::<Outline>());
    let house = house(&mut game);
    let instance = game.add(IsA(house));
    game.entity_mut(instance).insert_at("wall", Outline);
    assert_eq!(
        (game.outline(instance), count::<Mesh3d>(&mut game)),
        ("wall(sign)".into(), 2)
    );
    game.entity_mut(instance).revert_at::<Outline>("wall");
    game.update();
    assert_eq!(game.outline(instance), "");
}

#[test]
fn a_component_that_needs_meshes_waits_for_its_file() {
    let mut project = Project::full();
    project
        .app
        .needs_meshes::<WantsColliders>()
        .add_systems(Update, make_all_colliders);
    let mut model = scenes::model::Model::default();
    let foot = model.add_box(None, "foot", Vec3::ZERO, Srgba::BLACK);
    model.add_box(Some(foot), "shade", Vec3::Y, Srgba::RED);
    project.write("lamp.glb", model.glb());
    let source = PrefabSource(project.load("lamp.glb#Scene0"));
    let variant = project.prefab((source.clone(), Folded));
    let lamps = [
        project.add((
            WantsColliders,
            Transform::default(),
            Visibility::default(),
            children![source.clone()],
        )),
        project.add((source, WantsColliders)),
        project.add((IsA(variant), WantsColliders)),
        project.add((
            WantsColliders,
            Transform::default(),
            Visibility::default(),
            children![IsA(variant)],
        )),
    ];
    assert_eq!(
        lamps.map(|it| project.own::<WantsColliders>(it).is_some()),
        [false; 4]
    );
    project.until(|it| count::<Solid>(it) == 8);
}

#[test]
fn only_what_the_game_unfolds_stays_so_and_is_saved_so() {
    let (mut game, ..) = quarry(|app| _ = app.needs_meshes::<Outline>());
    game.insert_resource(SaveSettings::default().leave_out::<Outline>());
    let house = house(&mut game);
    game.set(house, Name::new("House"));
    let instance = game.add((IsA(house), Outline));
    game.update();
    let says_unfolded = |game: &Game| {
        game.instances_to_ron(&[instance])
            .unwrap()
            .contains("Unfolded")
    };
    assert!(!says_unfolded(&game));
    game.entity_mut(instance).unfold();
    game.update();
    assert!(says_unfolded(&game));
    game.unset::<Outline>(instance);
    game.update();
    assert_eq!(game.outline(instance), "wall(sign) shed");
}
