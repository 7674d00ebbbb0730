//! The whole product at once. Random operations are applied to three worlds, which must agree:
//! one with folded prefabs, its twin without any, and a third that is saved and loaded now and then.
//!
//! A new feature adds its operations to [`Operation`], and what they change to [`view`].

mod operations;
mod parts;
mod run;
mod view;

use proptest::prelude::*;

use crate::{fixture::seeded, logs};
use operations::{Operation, operations};
use run::Run;

fn play(operations: &[Operation]) {
    let [mut folded, mut twin, mut saved] = [true, false, true].map(Run::new);
    for (step, operation) in operations.iter().enumerate() {
        let places = view::places(&twin);
        for run in [&mut folded, &mut twin, &mut saved] {
            operation.apply(run, &places, step);
        }
        match operation {
            Operation::SaveAndLoad | Operation::Travel { saves: true } => {
                saved = saved.save_and_load()
            }
            Operation::Undo(index) if !saved.roots.is_empty() => {
                saved.undo(index.index(saved.roots.len()))
            }
            Operation::Stream => saved.unload_and_load(),
            _ => {}
        }
        for run in [&mut folded, &mut twin, &mut saved] {
            run.walk(false);
            run.frame();
        }
        let context = || format!("after step {step}, {operation:?}\n{}", folded.text());
        view::assert_agree(&folded, &twin, &|| format!("the twin {}", context()));
        view::assert_agree(&folded, &saved, &|| format!("the loaded {}", context()));
        assert_eq!(view::places(&folded), view::places(&saved), "{}", context());
        let mut errors = logs::take(bevy::log::Level::ERROR);
        // These operations are refused where they make no sense, and change nothing.
        errors.retain(|it| !it.contains("is not folded") && !it.contains("it inherits no"));
        // The part of an offset or a socket may have gone since.
        errors.retain(|it| !it.contains("`PartOffsets`") && !it.contains("`Socket`"));
        assert_eq!(errors, [""; 0]);
        logs::assert_quiet();
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn folding_and_saving_change_nothing(operations in operations()) {
        play(&operations);
    }
}
