//! Transform propagation in Traffic, without meshes.

use std::time::Duration;

use bevy::{prelude::*, transform::systems::StaticTransformOptimizations};
use scenes::{
    Build,
    traffic::{Car, TrafficPlugin, Wheel},
};

use crate::{
    comparison::{Comparisons, Contestant, check_propagated, time},
    setup::headless,
};

/// Frames before the timed ones, in which tables settle.
const SETTLING: usize = 60;

/// Edits a world, and times all of the `PostUpdate` that follows.
pub struct Propagation<E> {
    app: App,
    edit: E,
    frame: u32,
}

impl<E: FnMut(&mut World, u32) + 'static> Propagation<E> {
    pub fn settled(app: App, edit: E) -> Box<dyn Contestant> {
        let mut propagation = Self {
            app,
            edit,
            frame: 0,
        };
        (0..SETTLING).for_each(|_| _ = propagation.run());
        Box::new(propagation)
    }
}

impl<E: FnMut(&mut World, u32)> Contestant for Propagation<E> {
    fn run(&mut self) -> Duration {
        self.frame += 1;
        let world = self.app.world_mut();
        (self.edit)(world, self.frame);
        let elapsed = time(|| world.run_schedule(PostUpdate));
        world.clear_trackers();
        elapsed
    }

    fn check(&mut self) {
        check_propagated(self.app.world_mut());
    }
}

/// One car in `one_in` drives, and turns its wheels.
pub fn driving(
    build: Build,
    optimizations: StaticTransformOptimizations,
    one_in: Option<usize>,
    scale: f32,
) -> Box<dyn Contestant> {
    drive(build, optimizations, one_in, scale, false)
}

fn drive(
    build: Build,
    optimizations: StaticTransformOptimizations,
    one_in: Option<usize>,
    scale: f32,
    as_roots: bool,
) -> Box<dyn Contestant> {
    let mut app = headless(build == Build::Prefabs);
    let world = app.insert_resource(optimizations).world_mut();
    TrafficPlugin { build, scale }.spawn(world);

    let mut all = world.query_filtered::<(Entity, &Children), With<Car>>();
    assert!(
        all.iter(world).len().abs_diff((40_000.0 * scale) as usize)
            <= 1000 * usize::from(scale != 1.0)
    );
    if as_roots {
        let cars: Vec<Entity> = all.iter(world).map(|(car, _)| car).collect();
        for &car in cars.iter().rev() {
            world.entity_mut(car).remove::<ChildOf>();
        }
    }
    let moving: Vec<(Entity, Vec<Entity>)> = match one_in {
        Some(step) => all
            .iter(world)
            .step_by(step)
            .map(|(car, parts)| (car, parts[1..].to_vec()))
            .collect(),
        None => Vec::new(),
    };
    let (mut cars, mut wheels) = (
        world.query::<(&mut Car, &mut Transform)>(),
        world.query_filtered::<&mut Transform, With<Wheel>>(),
    );
    Propagation::settled(app, move |world, frame| {
        let rotation = Wheel::rotation(frame as f32 / 60.0);
        for (car, its_wheels) in &moving {
            let (mut car, mut transform) = cars.get_mut(world, *car).unwrap();
            *transform = car.advance(1.0 / 60.0);
            for &wheel in its_wheels {
                wheels.get_mut(world, wheel).unwrap().rotation = rotation;
            }
        }
    })
}

pub fn traffic(comparisons: &mut Comparisons) {
    use StaticTransformOptimizations::{Disabled, Enabled};
    for (title, one_in, as_roots) in [
        ("all cars moving", Some(1), false),
        ("1% moving", Some(100), false),
        ("1% moving, the cars as roots", Some(100), true),
        ("none moving", None, false),
    ] {
        let drive = |build, optimizations| drive(build, optimizations, one_in, 1.0, as_roots);
        comparisons.compare(
            &format!("propagate Traffic, {title}"),
            &[
                ("bevy_lineage", &|| drive(Build::Prefabs, Enabled)),
                ("Bevy", &|| drive(Build::Stock, Enabled)),
                ("Bevy, no static optimizations", &|| {
                    drive(Build::Stock, Disabled)
                }),
            ],
        );
    }
}
