//! The knights of a battle, as folded instances and as plain entities.

use std::{f32::consts::PI, time::Duration};

use bevy::{
    camera::visibility::VisibilityRange, light::NotShadowCaster, mesh::MeshTag, prelude::*,
};
use bevy_lineage::prelude::*;

use super::{FADING, PACE, bar::Bar};
use crate::{
    Build,
    knight::{
        Knight,
        meshes::{self, Stuff, grey},
    },
    skip_cpu_culling,
};

const TEAMS: [Srgba; 2] = [Srgba::rgb(0.2, 0.4, 0.9), Srgba::rgb(0.85, 0.18, 0.15)];
const SELECTED: LinearRgba = LinearRgba::rgb(0.45, 0.32, 0.02);
const FLASH: LinearRgba = LinearRgba::rgb(0.2, 0.17, 0.08);
const CROSS_FADE: Duration = Duration::from_millis(200);
/// A game without the plugins fades a unit through so many materials.
const FADE_STEPS: usize = 16;

const WHOLE: &str = "a unit keeps what it was spawned with";

#[derive(Reflect, Clone, Copy, PartialEq, Eq)]
pub(super) enum Act {
    March,
    Fight,
    Fall,
}

#[derive(Component, Reflect, Clone, Copy)]
#[reflect(Component)]
pub(super) struct Unit {
    /// Where it fights.
    pub(super) goal: Vec3,
    /// 1 for the army that comes from +z, and -1 for the other.
    pub(super) side: f32,
    /// The metres that it makes up for on the last of its way.
    pub(super) lag: f32,
    pub(super) health: f32,
    pub(super) act: Act,
    /// The seconds that are left of its march, its flash or its fall.
    pub(super) timer: f32,
    pub(super) is_selected: bool,
}

impl Unit {
    pub(super) fn place(&self) -> Vec3 {
        let left = if self.act == Act::March {
            self.timer
        } else {
            0.0
        };
        let way = left * PACE + (self.lag + 10.0) * left / (left + 8.0);
        self.goal + Vec3::Z * self.side * way
    }

    fn transform(&self) -> Transform {
        Transform::from_translation(self.place()).with_rotation(self.ahead())
    }

    /// The way that its army faces.
    pub(super) fn ahead(&self) -> Quat {
        Quat::from_rotation_y(if self.side > 0.0 { PI } else { 0.0 })
    }

    fn team(&self) -> usize {
        usize::from(self.side < 0.0)
    }

    pub(super) fn flashes(&self) -> bool {
        self.act == Act::Fight && self.timer > 0.0
    }

    fn alpha(&self) -> f32 {
        if self.act == Act::Fall {
            (self.timer / FADING).min(1.0)
        } else {
            1.0
        }
    }

    /// The colour is for the cloth alone, and the alpha for all.
    fn tint(&self) -> Tint {
        Tint(TEAMS[self.team()].with_alpha(self.alpha()).into())
    }

    pub(super) fn glow(&self) -> Glow {
        Glow(Color::from(match (self.flashes(), self.is_selected) {
            (true, _) => FLASH,
            (_, true) => SELECTED,
            _ => LinearRgba::NONE,
        }))
    }

    /// An index into the armoury's weapons.
    fn weapon(&self) -> usize {
        (self.offset() * 1000.0) as usize % 3
    }

    /// Keeps the units out of step.
    fn offset(&self) -> f32 {
        (self.goal.x * 7.3 + self.goal.z * 3.1).rem_euclid(0.9)
    }
}

/// The entities below a plain unit that have meshes.
#[derive(Component)]
pub(super) struct Meshes {
    painted: [Entity; 2],
    bar: Entity,
}

#[derive(Resource)]
pub(super) struct Armoury {
    knight: Knight,
    bar: (Mesh3d, MeshMaterial3d<Bar>),
    weapons: [Mesh3d; 3],
    /// For plain units: the body of each team, a graph with the node of each act, and the materials.
    bodies: [Mesh3d; 2],
    graph: (Handle<AnimationGraph>, Vec<AnimationNodeIndex>),
    fades: Vec<Handle<StandardMaterial>>,
    flash: Handle<StandardMaterial>,
}

/// The colour of what is no cloth.
fn harness(stuff: Stuff, shade: f32) -> Option<Color> {
    match stuff {
        Stuff::Cloth => None,
        Stuff::Steel => Some(Color::srgb(shade * 1.05, shade * 1.1, shade * 1.18)),
        Stuff::Leather => Some(Color::srgb(shade * 1.9, shade * 1.2, shade * 0.7)),
    }
}

impl Armoury {
    pub(super) fn new(world: &mut World) -> Self {
        let knight = Knight::new(world);
        let (graph, nodes) = AnimationGraph::from_clips(
            [&knight.walk, &knight.strike, &knight.fall].map(Handle::clone),
        );
        let mut paint = |alpha, emissive| {
            world.add_asset(StandardMaterial {
                perceptual_roughness: 0.6,
                emissive,
                ..Color::WHITE.with_alpha(alpha).into()
            })
        };
        let fades = (0..=FADE_STEPS)
            .map(|step| paint(step as f32 / FADE_STEPS as f32, LinearRgba::BLACK))
            .collect();
        Self {
            knight,
            fades,
            flash: paint(1.0, FLASH),
            weapons: [meshes::sword(), meshes::axe(), meshes::spear()]
                .map(|it| Mesh3d(world.add_asset(it))),
            bodies: TEAMS.map(|team| {
                let dyed = |shade| {
                    LinearRgba::from_vec4(
                        LinearRgba::from(team).to_vec4() * grey(shade).to_linear().to_vec4(),
                    )
                };
                Mesh3d(world.add_asset(meshes::body(|stuff, shade| {
                    harness(stuff, shade).or(Some(dyed(shade).into()))
                })))
            }),
            graph: (world.add_asset(graph), nodes),
            bar: (
                Mesh3d(world.add_asset(Rectangle::new(0.7, 0.08))),
                MeshMaterial3d(world.add_asset(Bar {})),
            ),
        }
    }

    fn clip(&self, act: Act) -> Handle<AnimationClip> {
        [&self.knight.walk, &self.knight.strike, &self.knight.fall][act as usize].clone()
    }

    fn bar(&self) -> impl Bundle + use<> {
        let range = VisibilityRange::abrupt(0.0, 45.0);
        (
            Name::new("bar"),
            self.bar.clone(),
            Transform::from_xyz(0.0, 2.2, 0.0),
            range,
            NotShadowCaster,
        )
    }

    /// A variant of the knight for each weapon.
    fn spawn_prefabs(&self, world: &mut World) -> [Entity; 3] {
        let place = (Transform::default(), Visibility::default());
        let base = world
            .spawn((
                Prefab,
                Folded,
                AutoLod::default(),
                Name::new("knight"),
                place,
            ))
            .id();
        let (skeleton, paint) = (
            self.knight.build_skeleton(world, base),
            MeshMaterial3d(self.knight.paint.clone()),
        );
        let cloth = meshes::body(|stuff, shade| (stuff == Stuff::Cloth).then(|| grey(shade)));
        let [cloth, steel] = [cloth, meshes::body(harness)].map(|it| Mesh3d(world.add_asset(it)));
        // A white tint keeps the team's colour off a part.
        let undyed = Tint(Color::WHITE);
        world.spawn((
            Name::new("cloth"),
            cloth,
            skeleton.skin(),
            paint.clone(),
            ChildOf(base),
        ));
        world.spawn((
            Name::new("steel"),
            steel,
            skeleton.skin(),
            paint.clone(),
            undyed,
            ChildOf(base),
        ));
        world.spawn((
            Name::new("weapon"),
            self.weapons[0].clone(),
            paint,
            undyed,
            ChildOf(skeleton.joint("right hand")),
        ));
        world.spawn((self.bar(), undyed, ChildOf(base)));
        [(0, "swordsman"), (1, "axeman"), (2, "spearman")].map(|(index, name)| {
            let mut variant = world.spawn((Prefab, IsA(base), Name::new(name)));
            variant
                .insert_at("**/weapon", self.weapons[index].clone())
                .id()
        })
    }

    pub(super) fn spawn(
        &self,
        world: &mut World,
        build: Build,
        units: impl Iterator<Item = Unit> + Clone,
    ) {
        if build.has_prefabs() {
            for (weapon, prefab) in self.spawn_prefabs(world).into_iter().enumerate() {
                let units = units
                    .clone()
                    .filter(|it| it.weapon() == weapon)
                    .map(|unit| {
                        let player =
                            ClipPlayer::new(self.clip(unit.act)).with_offset(unit.offset());
                        (
                            unit,
                            unit.transform(),
                            unit.tint(),
                            unit.glow(),
                            InstanceData(Vec4::X * unit.health),
                            player,
                        )
                    });
                world.spawn_instances(prefab, units);
            }
            return;
        }
        for unit in units {
            let (mut player, mut transitions) =
                (AnimationPlayer::default(), AnimationTransitions::new());
            let node = self.graph.1[unit.act as usize];
            (transitions.play(&mut player, node, Duration::ZERO).repeat())
                .set_seek_time(unit.offset());
            let graph = AnimationGraphHandle(self.graph.0.clone());
            let root = world
                .spawn((
                    unit,
                    unit.transform(),
                    Visibility::default(),
                    player,
                    transitions,
                    graph,
                ))
                .id();
            let (skeleton, paint) = (
                self.knight.build_skeleton(world, root),
                MeshMaterial3d(self.paint_for(&unit).clone()),
            );
            let painted = [
                world
                    .spawn((
                        self.bodies[unit.team()].clone(),
                        skeleton.skin(),
                        paint.clone(),
                        ChildOf(root),
                    ))
                    .id(),
                world
                    .spawn((
                        self.weapons[unit.weapon()].clone(),
                        paint,
                        ChildOf(skeleton.joint("right hand")),
                    ))
                    .id(),
            ];
            let bar = world
                .spawn((self.bar(), MeshTag(unit.health.to_bits()), ChildOf(root)))
                .id();
            world.entity_mut(root).insert(Meshes { painted, bar });
            if build == Build::StockGpuCulled {
                skip_cpu_culling(world, root);
            }
        }
    }

    fn paint_for(&self, unit: &Unit) -> &Handle<StandardMaterial> {
        let fade = &self.fades[(unit.alpha() * FADE_STEPS as f32) as usize];
        if unit.flashes() { &self.flash } else { fade }
    }
}

pub(super) fn show_folded(
    changed: In<Vec<(Entity, bool)>>,
    mut units: Query<(
        &Unit,
        &mut Tint,
        &mut Glow,
        &mut InstanceData,
        &mut ClipPlayer,
    )>,
    armoury: Res<Armoury>,
) {
    for &(entity, has_begun) in &*changed {
        let (unit, mut tint, mut glow, mut data, mut player) = units.get_mut(entity).expect(WHOLE);
        (*tint, *glow, data.0.x) = (unit.tint(), unit.glow(), unit.health);
        if has_begun {
            (player.play(armoury.clip(unit.act), CROSS_FADE)).set_once(unit.act == Act::Fall);
        }
    }
}

pub(super) fn show_stock(
    changed: In<Vec<(Entity, bool)>>,
    mut units: Query<(
        &Unit,
        &Meshes,
        &mut AnimationPlayer,
        &mut AnimationTransitions,
    )>,
    (mut paints, mut bars): (
        Query<&mut MeshMaterial3d<StandardMaterial>>,
        Query<&mut MeshTag>,
    ),
    armoury: Res<Armoury>,
) {
    for &(entity, has_begun) in &*changed {
        let (unit, meshes, mut player, mut transitions) = units.get_mut(entity).expect(WHOLE);
        for mesh in meshes.painted {
            (paints.get_mut(mesh).expect(WHOLE))
                .set_if_neq(MeshMaterial3d(armoury.paint_for(unit).clone()));
        }
        bars.get_mut(meshes.bar)
            .expect(WHOLE)
            .set_if_neq(MeshTag(unit.health.to_bits()));
        if has_begun {
            let active =
                transitions.play(&mut player, armoury.graph.1[unit.act as usize], CROSS_FADE);
            if unit.act != Act::Fall {
                active.repeat();
            }
        }
    }
}
