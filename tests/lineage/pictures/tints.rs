//! Tints and data, against stock entities that have a material of that colour.

use bevy::{
    core_pipeline::prepass::{DeferredPrepass, DepthPrepass},
    ecs::component::Mutable,
    log::Level,
    mesh::MeshTag,
    pbr::{DefaultOpaqueRendererMethod, ExtendedMaterial},
    prelude::*,
    render::settings::{WgpuSettings, WgpuSettingsPriority},
    sprite_render::AlphaMode2d,
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::Device;

use super::{
    devices::distrust,
    fallbacks::skinned_cubes,
    materials::{Custom, Stripes, bumpy, masked},
    sprites::cell,
    stage::*,
    swarms::Members,
};
use crate::logs;

/// A component that a game without the plugins would replace in order to tint an entity.
trait Paint: Component<Mutability = Mutable> + Clone {
    fn tinted(&self, world: &mut World, tint: LinearRgba) -> Self;

    /// It is right only for what has no texture.
    fn glowing(&self, world: &mut World, glow: LinearRgba) -> Self;
}

fn plus(color: Color, glow: LinearRgba) -> Color {
    (color.to_linear() + glow.with_alpha(0.0)).into()
}

fn times(color: Color, tint: LinearRgba) -> Color {
    LinearRgba::from_vec4(color.to_linear().to_vec4() * tint.to_vec4()).into()
}

fn edited<A: Asset + Clone>(
    world: &mut World,
    asset: &Handle<A>,
    edit: impl Fn(&mut A),
) -> Handle<A> {
    let mut copy = world.resource::<Assets<A>>().get(asset).unwrap().clone();
    edit(&mut copy);
    world.add_asset(copy)
}

fn tint_standard(material: &mut StandardMaterial, tint: LinearRgba) {
    material.base_color = times(material.base_color, tint);
    if tint.alpha < 1.0 && matches!(material.alpha_mode, AlphaMode::Opaque | AlphaMode::Mask(_)) {
        material.alpha_mode = AlphaMode::Blend;
    }
}

impl Paint for MeshMaterial3d<StandardMaterial> {
    fn tinted(&self, world: &mut World, tint: LinearRgba) -> Self {
        Self(edited(world, self, |it| tint_standard(it, tint)))
    }

    fn glowing(&self, world: &mut World, glow: LinearRgba) -> Self {
        Self(edited(world, self, |it| it.emissive += glow))
    }
}

type Striped = ExtendedMaterial<StandardMaterial, Stripes>;

impl Paint for MeshMaterial3d<Striped> {
    fn tinted(&self, world: &mut World, tint: LinearRgba) -> Self {
        Self(edited(world, self, |it| tint_standard(&mut it.base, tint)))
    }

    fn glowing(&self, world: &mut World, glow: LinearRgba) -> Self {
        Self(edited(world, self, |it| it.base.emissive += glow))
    }
}

impl Paint for MeshMaterial2d<ColorMaterial> {
    fn tinted(&self, world: &mut World, tint: LinearRgba) -> Self {
        Self(edited(world, self, |it| {
            it.color = times(it.color, tint);
            if tint.alpha < 1.0 {
                it.alpha_mode = AlphaMode2d::Blend;
            }
        }))
    }

    fn glowing(&self, world: &mut World, glow: LinearRgba) -> Self {
        Self(edited(world, self, |it| it.color = plus(it.color, glow)))
    }
}

impl Paint for Sprite {
    fn tinted(&self, _: &mut World, tint: LinearRgba) -> Self {
        let color = times(self.color, tint);
        Self {
            color,
            ..self.clone()
        }
    }

    fn glowing(&self, _: &mut World, glow: LinearRgba) -> Self {
        let color = plus(self.color, glow);
        Self {
            color,
            ..self.clone()
        }
    }
}

#[derive(Component)]
struct Untinted<P>(P);

fn nearest<C: Component + Copy>(world: &World, entity: Entity) -> Option<C> {
    let above = || nearest(world, world.get::<ChildOf>(entity)?.parent());
    world.get(entity).copied().or_else(above)
}

/// The nearest colour, with the product of all alphas.
fn tint_of(world: &World, entity: Entity) -> Option<LinearRgba> {
    let line = std::iter::successors(Some(entity), |&it| world.get(it).map(ChildOf::parent));
    let alphas = line.filter_map(|it| Some(world.get::<Tint>(it)?.0.alpha()));
    Some(
        nearest::<Tint>(world, entity)?
            .0
            .with_alpha(alphas.product())
            .into(),
    )
}

fn repaint<P: Paint>(world: &mut World) {
    let mut all = world.query::<(Entity, &P, Option<&Untinted<P>>)>();
    let all = all
        .iter(world)
        .map(|(entity, own, old)| (entity, old.map_or(own, |old| &old.0).clone()));
    for (entity, paint) in all.collect::<Vec<_>>() {
        let tinted = match tint_of(world, entity) {
            Some(tint) => paint.tinted(world, tint),
            None => paint.clone(),
        };
        let tinted = match nearest::<Glow>(world, entity) {
            Some(glow) => tinted.glowing(world, glow.0.into()),
            None => tinted,
        };
        world.entity_mut(entity).insert((tinted, Untinted(paint)));
    }
}

impl Stage {
    /// Gives each stock entity a material of its tint, and takes a picture once all is ready.
    #[track_caller]
    pub fn shoot_tinted(&mut self, paths: Paths) {
        if !self.instanced {
            repaint::<MeshMaterial3d<StandardMaterial>>(self);
            repaint::<MeshMaterial3d<Striped>>(self);
            repaint::<MeshMaterial2d<ColorMaterial>>(self);
            repaint::<Sprite>(self);
        }
        self.shoot(paths);
    }

    /// The same, but the instances get no time.
    #[track_caller]
    fn shoot_tinted_at_once(&mut self, paths: Paths) {
        if self.instanced {
            self.shoot_next_frame(paths);
        } else {
            self.shoot_tinted(paths);
        }
    }

    /// Tints all but every third.
    fn tint_most(&mut self, entities: &[Entity], shift: f32, alpha: f32) {
        for (index, &entity) in entities.iter().enumerate().filter(|it| it.0 % 3 != 2) {
            self.set(entity, hue(index as f32 * 47.0 + shift, alpha));
        }
    }

    /// A white body with a grey `top`, both scaled unevenly, which puts the normals to the test.
    fn pale_snowmen(&mut self) -> Kind {
        let body = (self.mesh(Cuboid::default()), self.color(Color::WHITE));
        let top = (
            Name::new("top"),
            self.mesh(Sphere::new(0.45)),
            self.color(Color::srgb(0.7, 0.7, 0.7)),
            Transform::from_xyz(0.0, 0.9, 0.0).with_scale(Vec3::new(1.5, 0.6, 1.0)),
        );
        self.kind_with(move |entity| _ = entity.insert(body.clone()).with_child(top.clone()))
    }

    fn fold(&mut self, kind: &Kind) {
        kind.prefab.iter().for_each(|&it| self.set(it, Folded));
    }
}

fn hue(degrees: f32, alpha: f32) -> Tint {
    Tint(Color::hsla(degrees % 360.0, 0.9, 0.55, alpha))
}

/// Tints some roots, changes the tints, fades them, and takes them away.
fn play(stage: &mut Stage, roots: &[Entity], paths: Paths) {
    stage.tint_most(roots, 0.0, 1.0);
    stage.shoot_tinted(paths);
    stage.tint_most(roots, 120.0, 1.0);
    stage.set(roots[2], Tint(LinearRgba::rgb(4.0, 3.0, 0.5).into()));
    stage.shoot_tinted_at_once(paths);
    stage.tint_most(roots, 240.0, 0.4);
    stage.shoot_tinted_at_once(paths);
    stage.tint_most(&roots[..6], 60.0, 1.0);
    (roots[6..].iter()).for_each(|&root| _ = stage.entity_mut(root).remove::<Tint>());
    stage.shoot_tinted_at_once(paths);
}

fn play_snowmen(stage: &mut Stage, is_folded: bool, paths: Paths) {
    let kind = stage.pale_snowmen();
    if is_folded {
        stage.fold(&kind);
    }
    let roots = stage.fill(&kind, 0..12);
    play(stage, &roots, paths);
}

fn play_swarm(
    stage: &mut Stage,
    kind: Kind,
    place: fn(usize) -> Transform,
    paths: fn(usize) -> Paths,
) {
    let mut swarm = Members::new(stage, kind);
    swarm.push(stage, (0..12).map(place));
    (0..8).for_each(|index| swarm.set(stage, index, hue(index as f32 * 47.0, 1.0)));
    stage.shoot_tinted(paths(24));
    (4..10).for_each(|index| swarm.set(stage, index, hue(index as f32 * 90.0, 0.4)));
    stage.shoot_tinted_at_once(paths(24));
    [0, 5, 9]
        .into_iter()
        .for_each(|index| swarm.remove(stage, index));
    swarm.set(stage, 4, hue(200.0, 1.0));
    stage.shoot_tinted_at_once(paths(18));
}

/// A sprite with an opaque 2D mesh on it.
fn badges(stage: &mut Stage) -> Kind {
    let body = stage.flatten();
    let dot = (
        Mesh2d(stage.add_asset(Circle::new(12.0))),
        MeshMaterial2d::<ColorMaterial>(stage.add_asset(Color::srgb(0.9, 0.9, 0.9))),
        Transform::from_xyz(8.0, 8.0, 1.0),
    );
    stage.kind_with(move |root| _ = root.insert(body.clone()).with_child(dot.clone()))
}

/// Snowmen whose shader shows their data and their tag. Stock ones have a material for each value.
fn play_data(stage: &mut Stage, paths: fn(usize) -> Paths) {
    let (cube, plain) = (stage.mesh(Cuboid::default()), stage.material(Custom::TAGS));
    let top = (
        cube.clone(),
        plain.clone(),
        Transform::from_xyz(0.0, 0.8, 0.0).with_scale(Vec3::splat(0.6)),
    );
    let build = move |root: &mut EntityWorldMut| {
        _ = root
            .insert((cube.clone(), plain.clone()))
            .with_child(top.clone())
    };
    let [unfolded, folded, swarming] = [(); 3].map(|()| stage.kind_with(build.clone()));
    stage.fold(&folded);
    let roots = [stage.fill(&unfolded, 0..6), stage.fill(&folded, 6..12)].concat();
    let mut swarm = Members::new(stage, swarming);
    swarm.push(stage, (12..18).map(spot));
    for (index, &root) in roots[..6].iter().enumerate() {
        stage.set(root, MeshTag(index as u32));
    }
    for step in [0.0, 0.4] {
        let data = |index: usize| {
            InstanceData(Vec4::new(index as f32 * 0.05, step, 0.5 - step, 0.2 + step))
        };
        for (index, &root) in roots.iter().enumerate().skip(1) {
            stage.set(root, data(index));
        }
        (1..6).for_each(|index| swarm.set(stage, index, data(index)));
        if !stage.instanced {
            let mut all = stage.query_filtered::<Entity, With<MeshMaterial3d<Custom>>>();
            for entity in all.iter(stage).collect::<Vec<_>>() {
                let data = nearest::<InstanceData>(stage, entity).unwrap_or_default();
                let material = stage.material(Custom::with_data(data.0));
                stage.set(entity, material);
            }
        }
        stage.shoot(paths(36));
    }
}

picture_tests! {
    fn a_tint_reaches_the_parts_and_splits_no_group(stage) {
        play_snowmen(stage, false, grouped(24));
        assert!(stage.get_resource::<InstancingStats>().is_none_or(|stats| stats.groups <= 4));
    }

    fn a_tint_reaches_folded_parts(stage) {
        play_snowmen(stage, true, grouped(24));
    }

    fn the_nearest_colour_wins_and_alphas_multiply(stage) {
        let (cube, white) = (stage.mesh(Cuboid::default()), stage.color(Color::WHITE));
        let part = move |y: f32| (cube.clone(), white.clone(), Transform::from_xyz(0.0, y, 0.0).with_scale(Vec3::splat(0.7)));
        let build = move |root: &mut EntityWorldMut| {
            root.insert(part(0.0)).with_children(|root| {
                root.spawn((part(0.9), hue(120.0, 1.0))).with_child(part(0.9)).with_child((part(1.8), hue(240.0, 0.5)));
            });
        };
        let [unfolded, folded] = [(); 2].map(|()| stage.kind_with(build.clone()));
        stage.fold(&folded);
        let roots = [stage.fill(&unfolded, 0..6), stage.fill(&folded, 6..12)].concat();
        let team = stage.spawn((Transform::default(), Visibility::default(), hue(0.0, 1.0))).id();
        roots.iter().step_by(2).for_each(|&root| stage.set(root, ChildOf(team)));
        stage.shoot_tinted(grouped(48));
        stage.set(team, hue(50.0, 0.5));
        stage.entity_mut(roots[0]).remove::<ChildOf>();
        stage.shoot_tinted_at_once(grouped(48));
        stage.set(team, hue(50.0, 1.0));
        stage.shoot_tinted_at_once(grouped(48));
    }

    fn a_tint_holds_in_a_large_model(stage) {
        let (cube, white) = (stage.mesh(Cuboid::from_length(0.16)), stage.color(Color::WHITE));
        let kind = stage.kind_with(move |root| {
            root.insert((Transform::default(), Visibility::default())).with_children(|root| {
                for (layer, tint) in [None, Some(hue(100.0, 1.0)), Some(hue(20.0, 0.5))].into_iter().enumerate() {
                    let mut floor = root.spawn((Transform::from_xyz(0.0, layer as f32 * 0.5, 0.0), Visibility::default()));
                    tint.into_iter().for_each(|tint| _ = floor.insert(tint));
                    for index in 0..36 {
                        floor.with_child((cube.clone(), white.clone(), Transform::from_xyz((index % 6) as f32 * 0.2, 0.0, (index / 6) as f32 * 0.2)));
                    }
                }
            });
        });
        stage.fold(&kind);
        if !stage.instanced {
            // In an indirect draw, Bevy's blended meshes come in the order that the GPU's workgroups finish.
            let camera = stage.camera;
            stage.set(camera, bevy::render::view::NoIndirectDrawing);
        }
        // At the first spot, whole rows of cubes would be equally far away.
        let roots = stage.fill(&kind, 1..10);
        stage.tint_most(&roots, 200.0, 1.0);
        stage.shoot_tinted(grouped(9 * 108));
        stage.tint_most(&roots, 0.0, 0.6);
        stage.shoot_tinted_at_once(grouped(9 * 108));
    }

    fn textures_masks_and_extensions_are_tinted(stage) {
        let striped = ExtendedMaterial { base: StandardMaterial::from(Color::WHITE), extension: Stripes::RED };
        let striped = (stage.mesh(Cuboid::default()), stage.material(striped));
        let kinds = [bumpy(stage), masked(stage), stage.kind(striped)];
        let roots: Vec<Entity> = (0..18).map(|index| stage.place(&kinds[index / 6], spot(index))).collect();
        play(stage, &roots, grouped(18));
        assert_eq!(logs::take(Level::WARN).iter().filter(|it| it.contains("Tint")).count(), 0);
    }

    fn tints_in_a_deferred_view(stage) {
        let camera = stage.camera;
        stage.insert_resource(DefaultOpaqueRendererMethod::deferred());
        stage.set(camera, (DepthPrepass, DeferredPrepass));
        play_snowmen(stage, false, grouped(24));
    }

    fn an_instance_that_falls_back_is_tinted(stage) {
        let kind = skinned_cubes(stage, Color::WHITE);
        let roots = stage.fill(&kind, 0..12);
        play(stage, &roots, fallen_back(12));
    }

    fn plain_meshes_are_tinted(stage) {
        let look = (stage.mesh(Cuboid::default()), stage.color(Color::WHITE));
        stage.placed = (0..12).map(|index| stage.spawn((look.clone(), spot(index))).id()).collect();
        let roots = stage.placed.clone();
        play(stage, &roots, grouped(0));
    }

    fn swarm_members_have_their_own_tints(stage) {
        let kind = stage.pale_snowmen();
        play_swarm(stage, kind, spot, grouped);
    }

    fn sprites_and_2d_meshes_are_tinted(stage) {
        let kind = badges(stage);
        let roots: Vec<Entity> = (0..12).map(|index| stage.place(&kind, cell(index))).collect();
        play(stage, &roots, grouped(24));
    }

    fn plain_sprites_and_2d_meshes_are_tinted(stage) {
        let kind = badges(stage).as_stock();
        let roots: Vec<Entity> = (0..12).map(|index| stage.place(&kind, cell(index))).collect();
        play(stage, &roots, grouped(0));
    }

    fn swarm_members_have_their_own_tints_in_2d(stage) {
        let kind = badges(stage);
        play_swarm(stage, kind, cell, grouped);
    }

    fn swarm_members_have_their_own_atlas_index(stage) {
        let sprite = stage.flatten();
        let sprite = stage.with_atlas(sprite);
        let kind = stage.kind(sprite);
        let mut swarm = Members::new(stage, kind);
        swarm.push(stage, (0..18).map(cell));
        (0..12).for_each(|index| swarm.set(stage, index, AtlasIndex(index % 4)));
        for (index, mut sprite) in stage.query::<(&AtlasIndex, &mut Sprite)>().iter_mut(stage) {
            sprite.texture_atlas.as_mut().unwrap().index = index.0;
        }
        stage.shoot(grouped(18));
    }

    fn data_reaches_both_stages_of_a_shader_beside_the_tag(stage) {
        play_data(stage, grouped);
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn tints_and_data_on_a_driver_that_bevy_distrusts() {
    compare_with("tints.distrusted", Device::adapter(), distrust, |stage| {
        play_snowmen(stage, true, fallen_back(24));
    });
    compare_with("data.distrusted", Device::adapter(), distrust, |stage| {
        play_data(stage, fallen_back);
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn tints_on_webgpu() {
    let settings = WgpuSettings {
        priority: WgpuSettingsPriority::WebGPU,
        ..default()
    };
    compare(
        "tints.webgpu",
        Device::Adapter(Box::new(settings)),
        |stage| {
            play_snowmen(stage, true, grouped(24));
        },
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn tints_on_webgl2() {
    // Bevy remembers for the whole process whether its first device had storage buffers.
    if !crate::process::is_alone() {
        return crate::process::run_alone();
    }
    let device = super::devices::webgl2();
    compare("tints.webgl2", device.clone(), |stage| {
        let kind = stage.pale_snowmen();
        play_swarm(stage, kind, spot, fallen_back);
    });
    compare("tints.webgl2.2d", device, |stage| {
        let kind = badges(stage);
        play_swarm(stage, kind, cell, grouped);
    });
}
