//! Folded instances, and the same unfolded, each against stock entities.

use bevy::{
    camera::visibility::{RenderLayers, VisibilityRange},
    core_pipeline::prepass::DepthPrepass,
    light::NotShadowCaster,
    log::Level,
    mesh::MeshTag,
    prelude::*,
    render::{
        occlusion_culling::OcclusionCulling,
        settings::{WgpuSettings, WgpuSettingsPriority},
    },
};
use bevy_lineage::prelude::*;
use harness::{Device, capture};

use super::{
    devices::{distrust, lose_device, recover},
    materials::Custom,
    passes::show,
    sprites::cell,
    stage::*,
};
use crate::logs;

/// Instances of one `Folded` prefab, or the stock trees that stand for them.
struct Street {
    kind: Kind,
    roots: Vec<Entity>,
    is_unfolded: bool,
}

fn descendants(world: &World, root: Entity) -> Vec<Entity> {
    let children = world.get::<Children>(root).into_iter().flatten();
    (children.flat_map(|&child| [vec![child], descendants(world, child)].concat())).collect()
}

fn named(world: &World, root: Entity, name: &str) -> Vec<Entity> {
    let mut all = descendants(world, root);
    all.retain(|&part| {
        world
            .get::<Name>(part)
            .is_some_and(|it| it.as_str() == name)
    });
    all
}

fn unfold_all(world: &mut World, entity: Entity) {
    world.entity_mut(entity).unfold();
    let children = world.get::<Children>(entity).map(|it| it.to_vec());
    (children.into_iter().flatten()).for_each(|child| unfold_all(world, child));
}

impl Street {
    fn new(stage: &mut Stage, kind: Kind, is_unfolded: bool) -> Self {
        kind.prefab.iter().for_each(|&it| stage.set(it, Folded));
        Self {
            kind,
            roots: Vec::new(),
            is_unfolded,
        }
    }

    fn fill(mut self, stage: &mut Stage, places: impl IntoIterator<Item = Transform>) -> Self {
        for place in places {
            let root = stage.place(&self.kind, place);
            if self.is_unfolded && stage.instanced {
                unfold_all(stage, root);
            }
            self.roots.push(root);
        }
        self
    }

    /// Edits the parts of one name, in the prefab or in each stock tree.
    fn edit(&self, stage: &mut Stage, name: &str, edit: impl Fn(EntityWorldMut)) {
        let prefab = self.kind.prefab;
        for &root in prefab
            .as_ref()
            .map_or(&self.roots[..], std::slice::from_ref)
        {
            for part in named(stage, root, name) {
                edit(stage.entity_mut(part));
            }
        }
        if let Some(prefab) = prefab.filter(|_| self.is_unfolded) {
            stage.refresh_instances(prefab);
        }
    }

    /// What a folded root's component does, a stock tree needs on every entity.
    fn whole(&self, stage: &Stage, index: usize) -> Vec<Entity> {
        let mut all = vec![self.roots[index]];
        if !stage.instanced {
            all.extend(descendants(stage, all[0]));
        }
        all
    }

    fn set(&self, stage: &mut Stage, index: usize, bundle: impl Bundle + Clone) {
        (self.whole(stage, index).into_iter()).for_each(|it| stage.set(it, bundle.clone()));
    }

    fn unset<B: Bundle>(&self, stage: &mut Stage, index: usize) {
        (self.whole(stage, index).into_iter())
            .for_each(|it| _ = stage.entity_mut(it).remove::<B>());
    }
}

/// Three meshes: walls on the root, a roof, and on that a chimney.
fn houses_of<M: Material>(stage: &mut Stage, paints: [MeshMaterial3d<M>; 3]) -> Kind {
    let (cube, cone) = (
        stage.mesh(Cuboid::default()),
        stage.mesh(Cone::new(0.8, 0.7)),
    );
    stage.kind_with(move |root| {
        let [walls, roof, chimney] = paints.clone();
        let tilted = Transform::from_xyz(0.0, 0.85, 0.0).with_rotation(Quat::from_rotation_z(0.2));
        let stack = Transform::from_xyz(0.4, 0.3, 0.0).with_scale(Vec3::new(0.3, 0.8, 0.3));
        root.insert((cube.clone(), walls)).with_children(|root| {
            (root.spawn((Name::new("roof"), cone.clone(), roof, tilted))).with_child((
                Name::new("chimney"),
                cube.clone(),
                chimney,
                stack,
            ));
        });
    })
}

fn houses(stage: &mut Stage) -> Kind {
    let paints = [Srgba::WHITE, Srgba::RED, Srgba::BLUE].map(|color| stage.color(color));
    houses_of(stage, paints)
}

fn twelve_houses(stage: &mut Stage, is_unfolded: bool) -> Street {
    let kind = houses(stage);
    Street::new(stage, kind, is_unfolded).fill(stage, (0..12).map(spot))
}

/// A square of one kind, each a part named `name`.
fn nest(stage: &mut Stage, inner: Kind, name: &'static str, across: usize, pitch: f32) -> Kind {
    inner.prefab.iter().for_each(|&it| stage.set(it, Folded));
    stage.kind_with(move |root| {
        root.insert((Transform::default(), Visibility::default()));
        root.with_children(|root| {
            for index in 0..across * across {
                let cell = Vec2::new((index % across) as f32, (index / across) as f32);
                let at = (cell - (across - 1) as f32 / 2.0) * pitch;
                let mut part = root.spawn_empty();
                inner.make(&mut part);
                let turn = Quat::from_rotation_y(index as f32 * std::f32::consts::FRAC_PI_2);
                let place = Transform::from_xyz(at.x, 0.0, at.y).with_rotation(turn);
                part.insert((Name::new(name), place));
            }
        });
    })
}

/// Two towns of nine blocks of 25 houses, which reach out of view.
const TOWN_MESHES: usize = 2 * 9 * 25 * 3;

fn two_towns(stage: &mut Stage, is_unfolded: bool) -> Street {
    let house = houses(stage);
    let block = nest(stage, house, "house", 5, 2.0);
    let town = nest(stage, block, "block", 3, 11.0);
    let place = |x| Transform::from_xyz(x, 0.2, 0.0).with_scale(Vec3::splat(0.35));
    Street::new(stage, town, is_unfolded).fill(stage, [-5.0, 7.0].map(place))
}

fn nudge(stage: &mut Stage, entities: &[Entity], by: Vec3) {
    (entities.iter()).for_each(|&it| stage.get_mut::<Transform>(it).unwrap().translation += by);
}

fn both_ways(name: &str, device: Device, setup: fn(&mut App), script: impl Fn(&mut Stage, bool)) {
    for (way, is_unfolded) in [("folded", false), ("unfolded", true)] {
        let script = |stage: &mut Stage| script(stage, is_unfolded);
        compare_with(&format!("{name}.{way}"), device.clone(), setup, script);
    }
}

macro_rules! folding_tests {
    ($(fn $name:ident($stage:ident, $is_unfolded:ident) $body:block)+) => {$(
        #[test]
        #[ignore = "needs a Vulkan driver"]
        fn $name() {
            both_ways(stringify!($name), Device::adapter(), |_| {}, |$stage, $is_unfolded| $body);
        }
    )+};
}

folding_tests! {
    fn the_root_moves_hides_disables_and_despawns_the_whole(stage, is_unfolded) {
        let street = twelve_houses(stage, is_unfolded);
        stage.shoot(grouped(36));
        nudge(stage, &street.roots[..3], Vec3::Y);
        stage.set(street.roots[4], Visibility::Hidden);
        stage.despawn(street.roots[5]);
        stage.entity_mut(street.roots[6]).disable_tree();
        stage.shoot_next_frame(grouped(30));
        stage.set(street.roots[4], Visibility::Inherited);
        stage.entity_mut(street.roots[6]).enable_tree();
        stage.shoot(grouped(33));
    }

    fn an_edit_of_a_part_shows_in_that_frame(stage, is_unfolded) {
        let street = twelve_houses(stage, is_unfolded);
        let (green, ball) = (stage.color(Srgba::GREEN), stage.mesh(Sphere::new(0.4)));
        stage.shoot(grouped(36));
        street.edit(stage, "roof", |mut roof| roof.get_mut::<Transform>().unwrap().translation.y += 0.6);
        stage.shoot_next_frame(grouped(36));
        street.edit(stage, "roof", |mut roof| _ = roof.insert(green.clone()));
        stage.shoot_next_frame(grouped(36));
        let dish = (Name::new("dish"), ball, green, Transform::from_xyz(-0.5, 0.3, 0.0));
        street.edit(stage, "roof", |mut roof| _ = roof.with_child(dish.clone()));
        stage.shoot_next_frame(grouped(48));
        street.edit(stage, "chimney", |chimney| chimney.despawn());
        stage.shoot_next_frame(grouped(36));
        // A hidden part of a prefab is in no model.
        street.edit(stage, "roof", |mut roof| _ = roof.insert(Visibility::Hidden));
        stage.shoot_next_frame(grouped(if is_unfolded { 36 } else { 12 }));
    }

    fn a_part_that_moves_far_from_roots_out_of_view_is_drawn(stage, is_unfolded) {
        let kind = houses(stage);
        let far = |index| Transform::from_translation(spot(index).translation / 2.0 + Vec3::X * 100.0).with_scale(Vec3::splat(0.5));
        let street = Street::new(stage, kind, is_unfolded).fill(stage, (0..70).map(far));
        let cubes = stage.cubes(Srgba::GREEN);
        stage.shoot(grouped(210));
        street.edit(stage, "roof", |mut roof| roof.get_mut::<Transform>().unwrap().translation.x = -200.0);
        stage.shoot_next_frame(grouped(210));
        // By now the cells have been widened, and the margin has gone.
        stage.place(&cubes, spot(0));
        stage.shoot(grouped(211));
    }

    fn a_visible_part_outlasts_a_hidden_root(stage, is_unfolded) {
        let street = twelve_houses(stage, is_unfolded);
        street.roots[..6].iter().for_each(|&root| stage.set(root, Visibility::Hidden));
        stage.shoot(grouped(36));
        street.edit(stage, "roof", |mut roof| _ = roof.insert(Visibility::Visible));
        stage.shoot_next_frame(grouped(36));
    }

    fn layers_shadows_and_a_range_on_the_root_hold_for_all_parts(stage, is_unfolded) {
        let street = twelve_houses(stage, is_unfolded);
        stage.shoot(grouped(36));
        (0..3).for_each(|index| street.set(stage, index, RenderLayers::layer(1)));
        stage.shoot(grouped(36));
        (3..12).for_each(|index| street.set(stage, index, NotShadowCaster));
        stage.shoot(grouped(36));
        (6..12).for_each(|index| street.set(stage, index, VisibilityRange::abrupt(0.0, 10.5)));
        stage.shoot(grouped(36));
        (0..12).for_each(|index| street.unset::<(RenderLayers, NotShadowCaster, VisibilityRange)>(stage, index));
        stage.shoot(grouped(36));
    }

    fn a_tag_on_the_root_wins_over_those_of_the_parts(stage, is_unfolded) {
        let paint = stage.material(Custom::TAGS);
        let kind = houses_of(stage, [paint.clone(), paint.clone(), paint]);
        let street = Street::new(stage, kind, is_unfolded).fill(stage, (0..12).map(spot));
        street.edit(stage, "roof", |mut roof| _ = roof.insert(MeshTag(2)));
        (0..6).for_each(|index| street.set(stage, index, MeshTag(index as u32)));
        stage.shoot(grouped(36));
        (0..6).for_each(|index| street.set(stage, index, MeshTag(index as u32 + 3)));
        stage.shoot_next_frame(grouped(36));
    }

    fn a_light_stays_and_shines_among_folded_parts(stage, is_unfolded) {
        let sun = stage.sun;
        stage.despawn(sun);
        let kind = houses(stage);
        let street = Street::new(stage, kind, is_unfolded).fill(stage, [0, 9].map(spot));
        let lamp = (PointLight { intensity: 1e5, ..default() }, Transform::from_xyz(0.0, 1.5, 1.0));
        street.edit(stage, "roof", |mut roof| _ = roof.with_child(lamp));
        street.kind.prefab.iter().for_each(|&prefab| stage.refresh_instances(prefab));
        stage.shoot(grouped(6));
    }

    fn a_blended_part(stage, is_unfolded) {
        let street = twelve_houses(stage, is_unfolded);
        let glass = stage.color(Srgba::GREEN.with_alpha(0.5));
        street.edit(stage, "roof", |mut roof| _ = roof.insert(glass.clone()));
        let paths = grouped(36);
        stage.shoot(paths);
        nudge(stage, &street.roots[..4], Vec3::Y);
        stage.set(street.roots[5], Visibility::Hidden);
        stage.shoot_next_frame(paths);
        *stage.resource_mut::<Assets<StandardMaterial>>().get_mut(&glass).unwrap() = Color::BLACK.into();
        stage.shoot(grouped(36));
    }

    fn nested_prefabs_are_culled_by_chunks(stage, is_unfolded) {
        let towns = two_towns(stage, is_unfolded);
        stage.shoot(grouped(TOWN_MESHES));
        nudge(stage, &towns.roots[..1], Vec3::new(-3.0, 0.0, 4.0));
        stage.shoot_next_frame(grouped(TOWN_MESHES));
        stage.set(towns.roots[0], Visibility::Hidden);
        towns.set(stage, 1, VisibilityRange::abrupt(0.0, 12.0));
        stage.shoot(grouped(TOWN_MESHES));
    }

    fn sprites_and_2d_meshes(stage, is_unfolded) {
        let body = stage.flatten();
        let dot = (Name::new("dot"), Mesh2d(stage.add_asset(Circle::new(6.0))), MeshMaterial2d::<ColorMaterial>(stage.add_asset(Color::WHITE)), Transform::from_xyz(8.0, 0.0, 1.0));
        let flag = (Name::new("flag"), Sprite::from_color(Srgba::RED, Vec2::new(24.0, 8.0)), Transform::from_xyz(0.0, 14.0, 2.0));
        let kind = stage.kind_with(move |root| _ = root.insert(body.clone()).with_child(dot.clone()).with_child(flag.clone()));
        let street = Street::new(stage, kind, is_unfolded).fill(stage, (0..12).map(cell));
        stage.shoot(grouped(36));
        street.edit(stage, "flag", |mut flag| flag.get_mut::<Transform>().unwrap().rotate_z(1.0));
        stage.set(street.roots[0], Visibility::Hidden);
        stage.shoot_next_frame(grouped(36));
        street.set(stage, 1, RenderLayers::layer(1));
        stage.shoot(grouped(36));
    }
}

fn set_folded(stage: &mut Stage, roots: &[Entity], is_folded: bool) {
    for &root in roots {
        match (stage.instanced, is_folded) {
            (false, _) => {}
            (true, true) => _ = stage.entity_mut(root).fold(),
            (true, false) => _ = stage.entity_mut(root).unfold(),
        }
    }
}

/// A wall before houses and towns goes, and comes back.
fn hide_and_seek(stage: &mut Stage) {
    let (camera, walls) = (stage.camera, stage.cubes(Color::WHITE));
    stage.set(camera, DepthPrepass);
    if stage.instanced {
        stage.set(camera, OcclusionCulling);
    }
    twelve_houses(stage, false);
    two_towns(stage, false);
    let before_camera = Transform::from_xyz(-1.5, 3.0, 4.5).with_scale(Vec3::new(5.0, 6.0, 0.2));
    let wall = stage.place(&walls, before_camera);
    stage.shoot(grouped(TOWN_MESHES + 37));
    for visibility in [Visibility::Hidden, Visibility::Inherited] {
        stage.set(wall, visibility);
        stage.shoot_next_frame(grouped(TOWN_MESHES + 37));
    }
}

picture_tests! {
    fn unfolding_and_folding_keep_the_motion_vectors(stage) {
        show(stage, Custom::MOTION);
        let (street, towns) = (twelve_houses(stage, false), two_towns(stage, false));
        let paths = grouped(36 + TOWN_MESHES);
        (0..5).for_each(|_| stage.app.update());
        set_folded(stage, &street.roots[..6], false);
        nudge(stage, &street.roots[3..9], Vec3::X * 0.4);
        stage.shoot_next_frame(paths);
        set_folded(stage, &towns.roots, false);
        nudge(stage, &towns.roots[..1], Vec3::Z * 0.4);
        stage.shoot_next_frame(paths);
        set_folded(stage, &street.roots[..6], true);
        set_folded(stage, &towns.roots, true);
        nudge(stage, &street.roots[..4], Vec3::Y * 0.3);
        nudge(stage, &towns.roots[1..], Vec3::X * -0.3);
        stage.shoot_next_frame(paths);
    }

    fn a_roof_falls_off_in_the_frame_of_unfolding(stage) {
        let street = twelve_houses(stage, false);
        stage.shoot(grouped(36));
        set_folded(stage, &street.roots[..3], false);
        for &root in &street.roots[..3] {
            let roofs = named(stage, root, "roof");
            nudge(stage, &roofs, Vec3::new(0.0, 1.0, 1.0));
        }
        stage.shoot_next_frame(grouped(36));
    }

    fn a_prefab_that_outgrows_one_thread_is_still_drawn(stage) {
        let street = twelve_houses(stage, false);
        let bead = (Name::new("bead"), stage.mesh(Sphere::new(0.12)), stage.color(Srgba::GREEN));
        stage.shoot(grouped(36));
        street.edit(stage, "roof", |mut roof| {
            (0..40).for_each(|index| _ = roof.with_child((bead.clone(), Transform::from_translation(Quat::from_rotation_y(index as f32) * Vec3::X))));
        });
        stage.shoot_next_frame(grouped(12 * 43));
        street.edit(stage, "bead", |bead| bead.despawn());
        stage.shoot_next_frame(grouped(36));
    }

    fn what_was_occluded_is_there_in_the_next_frame(stage) {
        hide_and_seek(stage);
    }

    fn folded_instances_come_back_on_a_new_device(stage) {
        let (street, _) = (twelve_houses(stage, false), two_towns(stage, false));
        stage.shoot(grouped(36 + TOWN_MESHES));
        lose_device(stage, street.roots[0], recover);
        stage.shoot(grouped(36 + TOWN_MESHES));
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_town_is_cut_into_portions_on_a_small_device() {
    let device = Device::Adapter(Box::new(WgpuSettings {
        priority: WgpuSettingsPriority::WebGPU,
        limits: wgpu::Limits {
            max_storage_buffer_binding_size: 1 << 20,
            ..default()
        },
        ..default()
    }));
    // Stock Bevy does not fit into such a device.
    let [instanced, stock] = [(device, true), (Device::adapter(), false)].map(|(device, ours)| {
        let stage = &mut Stage::new(device, ours, |_| {});
        let place = |index: usize| {
            let at = Vec3::new((index % 3) as f32 - 1.0, 0.05, -((index / 3) as f32) + 1.0);
            Transform::from_translation(at * 3.5).with_scale(Vec3::splat(0.1))
        };
        two_towns(stage, false).fill(stage, (0..12).map(place));
        stage.shoot(grouped(TOWN_MESHES * 7));
        capture(&stage.app)
    });
    assert_alike("folded_portions", &instanced, &stock);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_device_that_cannot_cull_draws_folded_instances_through_bevy() {
    both_ways(
        "folded_distrusted",
        Device::adapter(),
        distrust,
        |stage, is_unfolded| {
            let (street, _) = (
                twelve_houses(stage, is_unfolded),
                two_towns(stage, is_unfolded),
            );
            let paths = Paths {
                grouped: 0,
                fallen_back: 36 + TOWN_MESHES,
            };
            stage.shoot(paths);
            nudge(stage, &street.roots[..4], Vec3::Y);
            stage.set(street.roots[5], Visibility::Hidden);
            stage.shoot_next_frame(paths);
            set_folded(stage, &street.roots, is_unfolded);
            nudge(stage, &street.roots[6..], Vec3::Y);
            stage.shoot_next_frame(paths);
        },
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn the_furthest_go_first_when_there_is_no_room() {
    logs::install();
    let mut stage = Stage::new(Device::adapter(), true, |_| {});
    // Bevy warns of the driver.
    logs::take(Level::WARN);
    let sun = stage.sun;
    stage
        .get_mut::<DirectionalLight>(sun)
        .unwrap()
        .shadow_maps_enabled = false;
    let kind = houses(&mut stage);
    let place = |index: usize| {
        let (x, z) = (
            (index % 40) as f32 * 0.3 - 6.0,
            (index / 40) as f32 * -0.3 + 4.0,
        );
        Transform::from_xyz(x, 0.1, z).with_scale(Vec3::splat(0.15))
    };
    Street::new(&mut stage, kind, false).fill(&mut stage, (0..2400).map(place));
    let mut picture_with = |limit| {
        stage.insert_resource(InstancingSettings::default().with_max_visible_meshes(limit));
        stage.shoot(grouped(7200));
        capture(&stage.app)
    };
    let (whole, cut, restored) = (
        picture_with(10_000),
        picture_with(3000),
        picture_with(100_000),
    );
    logs::assert_one(Level::WARN, &["furthest", "3000", "max_visible_meshes"]);

    save("no_room", &cut);
    let band = |picture: &image::RgbaImage, rows: std::ops::Range<u32>| {
        image::imageops::crop_imm(picture, 0, rows.start, SIZE.x, rows.len() as u32).to_image()
    };
    assert_alike(
        "no_room.near",
        &band(&cut, 150..240),
        &band(&whole, 150..240),
    );
    assert!(difference(&band(&cut, 30..70), &band(&whole, 30..70)) > 0.1);
    assert_alike("no_room.restored", &restored, &whole);
}
