//! Runs contestants under criterion, and keeps their medians for one table.

use std::time::{Duration, Instant};

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use criterion::{Criterion, SamplingMode};

use crate::headline::Headline;

const SAMPLES: usize = 20;
const FEWEST_SAMPLES: usize = 10;

/// One way to do the work.
pub trait Contestant {
    /// Does the work once, and returns how long its timed part took.
    fn run(&mut self) -> Duration;

    /// Panics if the work has been done wrongly.
    fn check(&mut self);
}

/// A name, and the set-up, which runs only if criterion's filter lets the benchmark through.
pub type Entry<'a> = (&'a str, &'a dyn Fn() -> Box<dyn Contestant>);

struct Row {
    title: String,
    subject: Duration,
    peer: (String, Duration),
}

pub struct Comparisons {
    criterion: Criterion,
    samples: usize,
    rows: Vec<Row>,
    /// `Some` if only the headline rows are wanted, which criterion has no part in.
    headline: Option<Headline>,
}

impl Comparisons {
    pub fn from_args() -> Self {
        let criterion = Criterion::default()
            .warm_up_time(Duration::from_millis(300))
            // Only the medians are used.
            .nresamples(1001)
            .measurement_time(Duration::from_millis(1500));
        let headline = Headline::from_args();
        Self {
            criterion: match headline {
                Some(_) => criterion,
                None => criterion.configure_from_args(),
            },
            samples: SAMPLES,
            rows: Vec::new(),
            headline,
        }
    }

    /// Measures the first entry against the fastest of the rest.
    pub fn compare(&mut self, title: &str, entries: &[Entry]) {
        let fastest = self
            .measure_all(title, entries)
            .into_iter()
            .min_by_key(|row| row.peer.1);
        self.rows.extend(fastest);
    }

    /// Measures the first entry against each of the rest.
    pub fn compare_each(&mut self, title: &str, entries: &[Entry]) {
        let rows = self.measure_all(title, entries);
        self.rows.extend(rows);
    }

    fn measure_all(&mut self, title: &str, entries: &[Entry]) -> Vec<Row> {
        if let Some(headline) = &mut self.headline {
            headline.compare(title, 1, entries);
            return Vec::new();
        }
        let subject = self.measure(title, &entries[0]);
        let rows = entries[1..].iter().filter_map(|entry| {
            let peer = (entry.0.to_owned(), self.measure(title, entry)?);
            Some(Row {
                title: title.to_owned(),
                subject: subject?,
                peer,
            })
        });
        rows.collect()
    }

    /// Measures each of the first `subjects` entries against the fastest of the rest, in few samples.
    pub fn compare_several(&mut self, title: &str, subjects: usize, entries: &[Entry]) {
        if let Some(headline) = &mut self.headline {
            return headline.compare(title, subjects, entries);
        }
        self.samples = FEWEST_SAMPLES;
        let medians: Vec<_> = entries
            .iter()
            .map(|entry| Some((entry.0.to_owned(), self.measure(title, entry)?)))
            .collect();
        self.samples = SAMPLES;
        let peer = medians[subjects..]
            .iter()
            .flatten()
            .min_by_key(|peer| peer.1);
        for ((name, subject), peer) in medians[..subjects]
            .iter()
            .flatten()
            .zip(peer.into_iter().cycle())
        {
            self.rows.push(Row {
                title: format!("{title}, {name}"),
                subject: *subject,
                peer: peer.clone(),
            });
        }
    }

    /// As `compare`, with as few samples as criterion allows, for work that takes seconds.
    pub fn compare_slow(&mut self, title: &str, entries: &[Entry]) {
        self.samples = FEWEST_SAMPLES;
        self.compare(title, entries);
        self.samples = SAMPLES;
    }

    fn measure(&mut self, title: &str, (name, set_up): &Entry) -> Option<Duration> {
        let (mut contestant, mut times) = (None, Vec::new());
        let mut group = self.criterion.benchmark_group(title);
        group
            .sample_size(self.samples)
            .sampling_mode(SamplingMode::Flat)
            .bench_function(*name, |bencher| {
                let contestant = contestant.get_or_insert_with(set_up);
                bencher.iter_custom(|count| {
                    let start = times.len();
                    times.extend((0..count).map(|_| contestant.run()));
                    times[start..].iter().sum()
                });
            });
        group.finish();
        contestant?.check();
        times.sort_unstable();
        times.get(times.len() / 2).copied()
    }

    pub fn print(&self) {
        if let Some(headline) = &self.headline {
            return headline.print();
        }
        println!("\n| Work | Median | Against | Its median | Ratio |\n|---|---|---|---|---|");
        for Row {
            title,
            subject,
            peer: (name, peer),
        } in &self.rows
        {
            let ratio = peer.div_duration_f64(*subject);
            let mark = if name.starts_with("Bevy") && ratio < 1.0 {
                " **Bevy wins**"
            } else {
                ""
            };
            println!("| {title} | {subject:.2?} | {name} | {peer:.2?} | {ratio:.2}×{mark} |");
        }
    }
}

pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Asserts that each `GlobalTransform` is that of its parent, or of its socket's part, times its own `Transform`.
pub fn check_propagated(world: &mut World) {
    let mut sockets = world.query::<(&Socket, &Transform, &GlobalTransform, &ChildOf)>();
    for (socket, &local, global, child_of) in sockets.iter(world) {
        let part = world
            .part_transform(child_of.parent(), socket.path())
            .unwrap();
        assert!(global.affine().abs_diff_eq((part * local).affine(), 1e-3));
    }
    let mut nodes =
        world.query_filtered::<(&Transform, &GlobalTransform, Option<&ChildOf>), Without<Socket>>();
    assert!(nodes.iter(world).len() > 0);
    for (&local, &global, child_of) in nodes.iter(world) {
        let above =
            child_of.map(|child_of| world.get::<GlobalTransform>(child_of.parent()).unwrap());
        assert_eq!(
            global,
            above.map_or(local.into(), |above| above.mul_transform(local))
        );
    }
}
