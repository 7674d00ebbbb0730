//! Each hold on Bevy's internals: what a new version of Bevy may break without a word.
//!
//! Every module says which tests notice when it stops matching.

pub(crate) mod hooks;
pub(crate) mod names;
pub(crate) mod observer;
pub(crate) mod relay;
pub(crate) mod schedule;
