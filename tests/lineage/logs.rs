//! Collects what each test's thread logs.

use std::{cell::RefCell, fmt::Debug, sync::Once};

use bevy::log::{
    Level,
    tracing::{Event, Subscriber, field::Field, span, subscriber},
    tracing_subscriber::{Layer, Registry, filter::Targets, layer::Context, prelude::*},
};

thread_local! {
    static LOGGED: RefCell<Vec<(Level, String)>> = const { RefCell::new(Vec::new()) };
    static SPANS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

struct Collector;

impl<S: Subscriber> Layer<S> for Collector {
    fn on_new_span(&self, span: &span::Attributes, _: &span::Id, _: Context<S>) {
        let name = span.metadata().name();
        SPANS.with_borrow_mut(|spans| spans.extend((!spans.contains(&name)).then_some(name)));
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| message += &format!("{value:?}"));
        // Bevy logs these on threads that no test reads.
        if *event.metadata().level() == Level::ERROR
            && !event.metadata().target().starts_with("bevy_lineage")
        {
            eprintln!("logged: {message}");
        }
        LOGGED.with_borrow_mut(|logged| logged.push((*event.metadata().level(), message)));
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
    assert_eq!([take(Level::ERROR), take(Level::WARN)].concat(), [""; 0]);
}
