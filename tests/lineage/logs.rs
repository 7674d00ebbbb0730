//! Collects what each test logs.
//!
//! Tests share Bevy's task pools, so a message on one of those threads could be any test's. An app
//! that is [watched](watch) runs its systems on its test's own thread. What the plugins still log
//! on a pool's thread fails every test that asks for quiet.

use std::{
    cell::RefCell,
    fmt::Debug,
    sync::{Mutex, Once},
    thread,
};

use bevy::log::{
    Level,
    tracing::{Event, Subscriber, field::Field, span, subscriber},
    tracing_subscriber::{Layer, Registry, filter::Targets, layer::Context, prelude::*},
};
use bevy::{
    app::{App, Main},
    ecs::{
        prelude::*,
        schedule::{InternedScheduleLabel, SingleThreadedExecutor},
    },
    render::{ExtractSchedule, RenderApp},
};

thread_local! {
    static LOGGED: RefCell<Vec<(Level, String)>> = const { RefCell::new(Vec::new()) };
    static SPANS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

static STRAYS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Collector;

impl<S: Subscriber> Layer<S> for Collector {
    fn on_new_span(&self, span: &span::Attributes, _: &span::Id, _: Context<S>) {
        let name = span.metadata().name();
        SPANS.with_borrow_mut(|spans| spans.extend((!spans.contains(&name)).then_some(name)));
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| message += &format!("{value:?}"));
        let (level, target) = (*event.metadata().level(), event.metadata().target());
        if (thread::current().name()).is_some_and(|name| name.contains("Task Pool")) {
            // The errors of Bevy's asset loaders are read from their `LoadState`.
            if level <= Level::WARN && target.starts_with("bevy_lineage") {
                STRAYS.lock().unwrap().push(message);
            }
            return;
        }
        LOGGED.with_borrow_mut(|logged| logged.push((level, message)));
    }
}

/// A plugin for every app whose log is read.
pub fn watch(app: &mut App) {
    install();
    app.add_systems(Main, run_on_this_thread.before(Main::run_main));
    if let Some(renderer) = app.get_sub_app_mut(RenderApp) {
        renderer.add_systems(ExtractSchedule, run_on_this_thread.ambiguous_with_all());
        renderer.edit_schedule(ExtractSchedule, |it| {
            _ = it.set_executor(SingleThreadedExecutor::new())
        });
    }
}

fn run_on_this_thread(
    mut schedules: ResMut<Schedules>,
    mut done: Local<Vec<InternedScheduleLabel>>,
) {
    for (_, schedule) in schedules.iter_mut() {
        if !done.contains(&schedule.label()) {
            done.push(schedule.label());
            schedule.set_executor(SingleThreadedExecutor::new());
        }
    }
}

pub fn install() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let filter = Targets::new()
            .with_default(Level::WARN)
            .with_target("bevy_lineage", Level::DEBUG);
        subscriber::set_global_default(Registry::default().with(Collector).with(filter)).unwrap();
    });
}

/// Takes the messages of one level out of the log.
pub fn take(level: Level) -> Vec<String> {
    LOGGED.with_borrow_mut(|logged| {
        logged
            .extract_if(.., |(other, _)| *other == level)
            .map(|(_, message)| message)
            .collect()
    })
}

/// The names of the spans since the last call, as they first began.
pub fn take_spans() -> Vec<&'static str> {
    SPANS.take()
}

/// Asserts that there has been one message of a level, with all of `words` in it.
#[track_caller]
pub fn assert_one(level: Level, words: &[&str]) {
    let messages = take(level);
    assert_eq!(messages.len(), 1, "{messages:#?}");
    for word in words {
        assert!(
            messages[0].contains(word),
            "{word:?} is not in {:?}",
            messages[0]
        );
    }
}

#[track_caller]
pub fn assert_error(words: &[&str]) {
    assert_one(Level::ERROR, words);
}

#[track_caller]
pub fn assert_quiet() {
    let strays = STRAYS.lock().unwrap().clone();
    assert_eq!(
        [take(Level::ERROR), take(Level::WARN), strays].concat(),
        [""; 0]
    );
}

#[test]
fn an_error_is_heard_whichever_system_logs_it() {
    use bevy::prelude::*;
    let mut game = crate::fixture::Game::new();
    for _ in 0..16 {
        game.app.add_systems(Update, || error!("trouble"));
    }
    game.update();
    assert_eq!(take(Level::ERROR).len(), 16);
    game.update();
    assert!(std::panic::catch_unwind(assert_quiet).is_err());
}
