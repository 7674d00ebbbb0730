//! Packed loops against nested queries, and what the distance between values costs.

use std::{hint::black_box, time::Duration};

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use scenes::{
    Build,
    buoyancy::{BuoyancyPlugin, Float, Method, Rise},
};

use crate::comparison::{Comparisons, Contestant, time};

/// The most memory that one array of structs takes.
const MAX_BYTES: usize = 1 << 30;

/// Checks the buoyant bodies against the pools. Every run starts from the same speeds.
struct Floating {
    app: App,
    scale: f32,
    start: Vec<Rise>,
}

impl Floating {
    fn new(method: Method, scale: f32) -> Self {
        let mut app = App::new();
        app.add_plugins((
            MinimalPlugins,
            LineagePlugins,
            BuoyancyPlugin {
                build: Build::Prefabs,
                method,
                scale,
            },
        ));
        app.update();
        let mut floating = Self {
            app,
            scale,
            start: Vec::new(),
        };
        floating.start = floating.rises();
        floating
    }

    fn rises(&mut self) -> Vec<Rise> {
        let world = self.app.world_mut();
        world.query::<&Rise>().iter(world).copied().collect()
    }
}

impl Contestant for Floating {
    fn run(&mut self) -> Duration {
        let world = self.app.world_mut();
        for (mut rise, &start) in world.query::<&mut Rise>().iter_mut(world).zip(&self.start) {
            *rise = start;
        }
        time(|| world.run_schedule(Float))
    }

    fn check(&mut self) {
        let mut nested = Self::new(Method::Nested, self.scale);
        nested.run();
        let by_place = |app: &mut App| {
            let world = app.world_mut();
            let mut bodies = world.query::<(&Transform, &Rise)>();
            let bodies = bodies
                .iter(world)
                .map(|(place, &rise)| (place.translation.to_array().map(f32::to_bits), rise));
            bodies.collect::<std::collections::HashMap<_, _>>()
        };
        assert!(by_place(&mut self.app) == by_place(&mut nested.app) && self.rises() != self.start);
    }
}

#[derive(Component, Clone, Copy)]
struct Value(f32);

/// A value with as many others after it as make it a struct of `4 * WORDS` bytes.
type Padded<const WORDS: usize> = [f32; WORDS];

/// With several sums at once, so that it waits for memory and not for the adder.
#[inline]
fn sum<T>(items: &[T], value: impl Fn(&T) -> f32) -> f32 {
    let (chunks, rest) = black_box(items).as_chunks::<16>();
    let mut sums = [0.0; 16];
    for chunk in chunks {
        sums.iter_mut()
            .zip(chunk)
            .for_each(|(sum, item)| *sum += value(item));
    }
    sums.into_iter().chain(rest.iter().map(value)).sum()
}

/// Its time is that of 1,000 elements.
struct Summing {
    sum: Box<dyn FnMut() -> f32>,
    count: usize,
}

impl Summing {
    fn of(count: usize, sum: impl FnMut() -> f32 + 'static) -> Box<dyn Contestant> {
        Box::new(Self {
            sum: Box::new(sum),
            count,
        })
    }

    fn column(count: usize) -> Box<dyn Contestant> {
        let mut world = World::new();
        world.spawn_batch((0..count).map(|_| Value(1.0)));
        let mut query = world.query::<&Value>();
        Self::of(count, move || {
            let tables = query.contiguous_iter(&world).expect("it is in tables");
            tables.map(|values| sum(values, |value| value.0)).sum()
        })
    }

    fn packed(count: usize) -> Box<dyn Contestant> {
        let mut packed = PackedRows::default();
        packed.gather((0..count).map(|_| (Entity::PLACEHOLDER, 1.0)));
        Self::of(count, move || sum(packed.rows(), |&value| value))
    }

    fn structs<const WORDS: usize>(count: usize) -> Box<dyn Contestant> {
        let items: Vec<Padded<WORDS>> = vec![[1.0; WORDS]; count.min(MAX_BYTES / (4 * WORDS))];
        Self::of(items.len(), move || sum(&items, |item| item[0]))
    }
}

impl Contestant for Summing {
    fn run(&mut self) -> Duration {
        let repeats = 1_000_000_usize.div_ceil(self.count);
        let taken = time(|| (0..repeats).for_each(|_| _ = black_box((self.sum)())));
        taken.mul_f64(1000.0 / (repeats * self.count) as f64)
    }

    fn check(&mut self) {
        assert_eq!((self.sum)(), self.count as f32);
    }
}

pub fn all(comparisons: &mut Comparisons) {
    for (bodies, scale) in [("1,000", 1.0), ("100,000", 100.0)] {
        let floating = |method| Box::new(Floating::new(method, scale)) as Box<dyn Contestant>;
        for (layout, method) in [("rows", Method::Rows), ("columns", Method::Columns)] {
            comparisons.compare(
                &format!("buoyancy of {bodies} bodies, packed in {layout}"),
                &[
                    ("packed", &|| floating(method)),
                    ("nested queries", &|| floating(Method::Nested)),
                ],
            );
        }
    }
    for (elements, count) in [("1,000", 1000), ("10,000,000", 10_000_000)] {
        comparisons.compare_each(
            &format!("layout: sum {elements} packed values, per 1,000"),
            &[
                ("a packed array", &|| Summing::packed(count)),
                ("a Bevy column", &|| Summing::column(count)),
                ("structs of 4 bytes", &|| Summing::structs::<1>(count)),
                ("structs of 64 bytes", &|| Summing::structs::<16>(count)),
                ("structs of 1,024 bytes", &|| Summing::structs::<256>(count)),
                ("structs of 2,048 bytes", &|| Summing::structs::<512>(count)),
            ],
        );
    }
}
