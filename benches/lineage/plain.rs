//! Hierarchies of plain entities, which the plugins must not slow down.

use std::time::Duration;

use bevy::{prelude::*, transform::systems::StaticTransformOptimizations};

use fastrand::Rng;

use crate::{
    comparison::{Comparisons, Contestant, check_propagated, time},
    propagation::Propagation,
    setup::headless,
};

const STEP: Transform = Transform::from_xyz(1.0, 0.0, 0.0);

/// Spawns a tree depth first, with so many children at each level. Returns each entity's depth.
fn tree(
    world: &mut World,
    parent: Option<Entity>,
    depth: usize,
    branching: &[usize],
    spawned: &mut Vec<(Entity, usize)>,
) {
    let entity = match parent {
        Some(parent) => world.spawn((STEP, ChildOf(parent))).id(),
        None => world.spawn(STEP).id(),
    };
    spawned.push((entity, depth));
    for _ in 0..branching.get(depth).copied().unwrap_or(0) {
        tree(world, Some(entity), depth + 1, branching, spawned);
    }
}

/// What makes a shape less tidy than its spawning would leave it.
#[derive(Clone, Copy, PartialEq)]
enum Twist {
    None,
    /// Rows are in no order, and children often come before their parents.
    Shuffled,
    /// One entity in a hundred gets another parent of the same depth in each frame.
    Reparented,
    /// The entities have 256 different sets of components.
    Archetypes,
}

#[derive(Component)]
struct Flag<const BIT: usize>;

struct Shape {
    twist: Twist,
    title: &'static str,
    trees: usize,
    branching: &'static [usize],
    /// Whether an entity moves, by its depth and its place in the order of spawning.
    moves: fn(usize, usize) -> bool,
}

const RIG: &[usize] = &[1, 1, 4, 1, 1, 3, 1, 1, 1];
const RIG_SIZE: usize = 63;
const SHAPES: [Shape; 13] = [
    Shape {
        title: "a large tree, half moving",
        trees: 1,
        branching: &[6; 7],
        moves: |_, index| index % 2 == 0,
        twist: Twist::None,
    },
    Shape {
        title: "a wide tree, half moving",
        trees: 1,
        branching: &[500, 500],
        moves: |_, index| index % 2 == 0,
        twist: Twist::None,
    },
    Shape {
        title: "a deep tree, only leaves moving",
        trees: 1,
        branching: &[2; 17],
        moves: |depth, _| depth == 17,
        twist: Twist::None,
    },
    Shape {
        title: "a deep tree, only the top moving",
        trees: 1,
        branching: &[2; 17],
        moves: |depth, _| depth < 4,
        twist: Twist::None,
    },
    Shape {
        title: "a chain of 2,500",
        trees: 1,
        branching: &[1; 2499],
        moves: |_, _| true,
        twist: Twist::None,
    },
    Shape {
        title: "4,000 rigs, all moving",
        trees: 4000,
        branching: RIG,
        moves: |_, _| true,
        twist: Twist::None,
    },
    Shape {
        title: "4,000 rigs, none moving",
        trees: 4000,
        branching: RIG,
        moves: |_, _| false,
        twist: Twist::None,
    },
    Shape {
        title: "4,000 rigs, half moving",
        trees: 4000,
        branching: RIG,
        moves: |_, index| (index / RIG_SIZE).is_multiple_of(2),
        twist: Twist::None,
    },
    Shape {
        title: "a deep tree, half moving",
        trees: 1,
        branching: &[2; 17],
        moves: |_, index| index % 2 == 0,
        twist: Twist::None,
    },
    Shape {
        title: "a large tree spawned in shuffled order",
        trees: 1,
        branching: &[6; 7],
        moves: |_, index| index % 2 == 0,
        twist: Twist::Shuffled,
    },
    Shape {
        title: "a large tree, 1% reparented in each frame",
        trees: 1,
        branching: &[6; 7],
        moves: |_, _| false,
        twist: Twist::Reparented,
    },
    Shape {
        title: "4,000 rigs over 256 archetypes",
        trees: 4000,
        branching: RIG,
        moves: |_, _| true,
        twist: Twist::Archetypes,
    },
    Shape {
        title: "100 entities, all moving",
        trees: 10,
        branching: &[3, 2],
        moves: |_, _| true,
        twist: Twist::None,
    },
];

impl Shape {
    fn spawn(&self, world: &mut World) -> Vec<(Entity, usize)> {
        let mut spawned = Vec::new();
        let mut rng = Rng::with_seed(1);
        if self.twist == Twist::Shuffled {
            let mut tidy = World::new();
            tree(&mut tidy, None, 0, self.branching, &mut spawned);
            rng.shuffle(&mut spawned);
            let twins: bevy::ecs::entity::EntityHashMap<Entity> = spawned
                .iter()
                .map(|&(entity, _)| (entity, world.spawn(STEP).id()))
                .collect();
            for (entity, _) in &mut spawned {
                let parent = tidy
                    .get::<ChildOf>(*entity)
                    .map(|child_of| ChildOf(twins[&child_of.parent()]));
                *entity = twins[&*entity];
                parent
                    .into_iter()
                    .for_each(|parent| _ = world.entity_mut(*entity).insert(parent));
            }
            return spawned;
        }
        (0..self.trees).for_each(|_| tree(world, None, 0, self.branching, &mut spawned));
        if self.twist == Twist::Archetypes {
            macro_rules! flags {
        ($entity:ident, $($bit:literal)+) => { $(if rng.bool() { $entity.insert(Flag::<$bit>); })+ };
    }
            for &(entity, _) in &spawned {
                let mut entity = world.entity_mut(entity);
                flags!(entity, 0 1 2 3 4 5 6 7);
            }
        }
        spawned
    }

    fn moving(
        &self,
        lineage: bool,
        optimizations: StaticTransformOptimizations,
    ) -> Box<dyn Contestant> {
        let mut app = headless(lineage);
        let spawned = self.spawn(app.insert_resource(optimizations).world_mut());
        let by_depth: Vec<Vec<Entity>> = (0..=self.branching.len())
            .map(|wanted| {
                spawned
                    .iter()
                    .filter(|(_, depth)| *depth == wanted)
                    .map(|&(entity, _)| entity)
                    .collect()
            })
            .collect();
        let reparented = if self.twist == Twist::Reparented {
            spawned.len() / 100
        } else {
            0
        };
        let mut rng = Rng::with_seed(2);
        let moving: Vec<Entity> = spawned
            .iter()
            .copied()
            .enumerate()
            .filter(|&(index, (_, depth))| (self.moves)(depth, index))
            .map(|(_, (entity, _))| entity)
            .collect();
        let mut transforms = app.world_mut().query::<&mut Transform>();
        Propagation::settled(app, move |world, frame| {
            for _ in 0..reparented {
                let (entity, depth) = spawned[rng.usize(1..spawned.len())];
                let parents = &by_depth[depth - 1];
                world
                    .entity_mut(entity)
                    .insert(ChildOf(parents[rng.usize(..parents.len())]));
            }
            for &entity in &moving {
                transforms.get_mut(world, entity).unwrap().translation.y = (frame % 1000) as f32;
            }
        })
    }
}

/// Spawns or despawns 1,000 rigs, and runs the frame that follows.
struct Turnover {
    app: App,
    times_despawn: bool,
}

impl Turnover {
    fn spawn(&mut self) -> Vec<(Entity, usize)> {
        let spawned = Shape {
            trees: 1000,
            ..SHAPES[5]
        }
        .spawn(self.app.world_mut());
        self.app.update();
        spawned
    }
}

impl Contestant for Turnover {
    fn run(&mut self) -> Duration {
        let mut spawned = Vec::new();
        let spawn = time(|| spawned = self.spawn());
        let despawn = time(|| {
            spawned
                .iter()
                .filter(|(_, depth)| *depth == 0)
                .for_each(|&(root, _)| _ = self.app.world_mut().despawn(root));
            self.app.update();
        });
        if self.times_despawn { despawn } else { spawn }
    }

    fn check(&mut self) {
        let count = self.spawn().len();
        let world = self.app.world_mut();
        assert_eq!(world.query::<&Transform>().iter(world).len(), count);
        check_propagated(world);
    }
}

/// The longest of the first frames of 4,000 moving rigs, in which entities move to their tables.
struct Settling {
    lineage: bool,
    last: Option<App>,
}

impl Contestant for Settling {
    fn run(&mut self) -> Duration {
        let app = self.last.insert(headless(self.lineage));
        SHAPES[5].spawn(app.world_mut());
        app.add_systems(Update, |mut all: Query<&mut Transform>| {
            all.iter_mut().for_each(|mut it| it.translation.y += 1.0);
        });
        // The very first frame is that of the spawn.
        app.update();
        (0..30).map(|_| time(|| app.update())).max().unwrap()
    }

    fn check(&mut self) {
        check_propagated(self.last.as_mut().unwrap().world_mut());
    }
}

/// Whole frames of 200,000 entities in 2,000 trees, of which 2,000 entities get another parent in each.
struct Regrouping {
    app: App,
    all: Vec<(Entity, usize)>,
    rng: Rng,
}

impl Regrouping {
    fn begin(lineage: bool) -> Box<dyn Contestant> {
        let (mut app, mut all) = (headless(lineage), Vec::new());
        (0..2000).for_each(|_| tree(app.world_mut(), None, 0, &[9, 10], &mut all));
        let rng = Rng::with_seed(3);
        let mut regrouping = Self { app, all, rng };
        (0..30).for_each(|_| _ = regrouping.run());
        Box::new(regrouping)
    }
}

impl Contestant for Regrouping {
    fn run(&mut self) -> Duration {
        let mut pick = |depth| loop {
            let (entity, found) = self.all[self.rng.usize(..self.all.len())];
            if found == depth {
                break entity;
            }
        };
        // Half of the leaves change their depth.
        let moves: Vec<_> = (0..2000).map(|index| (pick(2), pick(index % 2))).collect();
        time(|| {
            for (leaf, parent) in moves {
                self.app
                    .world_mut()
                    .entity_mut(leaf)
                    .insert(ChildOf(parent));
            }
            self.app.update();
        })
    }

    fn check(&mut self) {
        check_propagated(self.app.world_mut());
    }
}

pub fn shapes(comparisons: &mut Comparisons) {
    use StaticTransformOptimizations::{Disabled, Enabled};
    for shape in SHAPES {
        comparisons.compare(
            &format!("plain: {}", shape.title),
            &[
                ("bevy_lineage", &|| shape.moving(true, Enabled)),
                ("Bevy", &|| shape.moving(false, Enabled)),
                ("Bevy, no static optimizations", &|| {
                    shape.moving(false, Disabled)
                }),
            ],
        );
    }
    comparisons.compare(
        "plain: frame of 200,000 entities, 1% reparented",
        &[
            ("bevy_lineage", &|| Regrouping::begin(true)),
            ("Bevy", &|| Regrouping::begin(false)),
        ],
    );
    let settling = |lineage| {
        Box::new(Settling {
            lineage,
            last: None,
        }) as Box<dyn Contestant>
    };
    comparisons.compare_slow(
        "plain: the longest of the first frames of 4,000 moving rigs",
        &[
            ("bevy_lineage", &|| settling(true)),
            ("Bevy", &|| settling(false)),
        ],
    );
    for (title, times_despawn) in [
        ("plain: spawn 1,000 rigs", false),
        ("plain: despawn 1,000 rigs", true),
    ] {
        let turnover = |lineage| {
            Box::new(Turnover {
                app: headless(lineage),
                times_despawn,
            })
        };
        comparisons.compare(
            title,
            &[
                ("bevy_lineage", &|| turnover(true)),
                ("Bevy", &|| turnover(false)),
            ],
        );
    }
}
