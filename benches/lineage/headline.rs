//! `cargo bench -- headline`: a few rows, in about three minutes.
//!
//! The sides take turns, so that a slow spell of the machine falls on both. Each round gives one
//! ratio, and the table has their median and the middle half of them.

use std::time::{Duration, Instant};

use crate::comparison::{Contestant, Entry};

const TITLES: [&str; 16] = [
    "animation: frame of the town",
    "animation: frame of a battle of 5,000 in 200,000 pieces of scenery",
    "whole CPU frame of Traffic",
    "whole CPU frame of City, camera moving",
    "propagate Traffic, all cars moving",
    "propagate Traffic, 1% moving",
    "propagate Traffic, none moving",
    "plain: 4,000 rigs, all moving",
    "plain: frame of 200,000 entities, 1% reparented",
    "plain: spawn 1,000 rigs",
    "plain: despawn 1,000 rigs",
    "spawn 40,000 cars without meshes",
    "despawn 100 random cars of 1,000",
    "despawn 100 random cars of 400,000",
    "2D: 200,000 still sprites, 1% on screen",
    "2D: asteroids, 200,000 2D meshes",
];
const ROUNDS: usize = 9;
/// A turn lasts at least this long.
const TURN: Duration = Duration::from_millis(100);

pub struct Headline {
    /// What else the command line has. If there are any, a title must contain one of them.
    filters: Vec<String>,
    lines: Vec<String>,
}

/// The values at a quarter, a half and three quarters.
fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

/// The median of some runs, in seconds.
fn take_turn(contestant: &mut dyn Contestant) -> f64 {
    // The first run fills the caches.
    contestant.run();
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < TURN {
        times.push(contestant.run().as_secs_f64());
    }
    let [_, median, slow] = quartiles(times.into_iter());
    // With pipelined rendering, the last frame is still being drawn. The next side must not pay for it.
    std::thread::sleep(Duration::from_secs_f64(2.0 * slow));
    median
}

impl Headline {
    pub fn from_args() -> Option<Self> {
        let mut words = std::env::args().skip(1).filter(|it| !it.starts_with('-'));
        (words.next()? == "headline").then(|| Self {
            filters: words.collect(),
            lines: Vec::new(),
        })
    }

    /// Measures each of the first `subjects` entries against the fastest of the rest.
    pub fn compare(&mut self, title: &str, subjects: usize, entries: &[Entry]) {
        let is_picked = self.filters.is_empty() || self.filters.iter().any(|it| title.contains(it));
        if !TITLES.contains(&title) || !is_picked {
            return;
        }
        eprintln!("{title}");
        let mut sides: Vec<_> = entries.iter().map(|(_, set_up)| set_up()).collect();
        let rounds: Vec<Vec<f64>> = (0..ROUNDS)
            .map(|_| sides.iter_mut().map(|it| take_turn(&mut **it)).collect())
            .collect();
        sides.iter_mut().for_each(|side| side.check());

        let median =
            |side: usize| Duration::from_secs_f64(quartiles(rounds.iter().map(|it| it[side]))[1]);
        let peer = (subjects..entries.len()).min_by_key(|&side| median(side));
        let peer = peer.expect("there is a peer");
        for (side, (name, _)) in entries[..subjects].iter().enumerate() {
            let [low, ratio, high] = quartiles(rounds.iter().map(|it| it[peer] / it[side]));
            let name = if subjects > 1 {
                &format!(", {name}")
            } else {
                ""
            };
            self.lines.push(format!(
                "| {title}{name} | {:.2?} | {} | {:.2?} | {ratio:.2}× | {low:.2} to {high:.2} |",
                median(side),
                entries[peer].0,
                median(peer),
            ));
        }
    }

    pub fn print(&self) {
        println!(
            "\n| Work | Median | Against | Its median | Ratio | Spread |\n|---|---|---|---|---|---|"
        );
        self.lines.iter().for_each(|line| println!("{line}"));
    }
}
