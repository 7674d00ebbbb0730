//! The plugins beside other people's crates. `.ci/release other_crates` runs these tests.
#![cfg(all(test, feature = "all"))]

mod avian;
mod big_space;
mod inspector;
mod outline;
mod rapier;
mod remote;
mod replicon;
mod rerecast;
mod skein;
mod stage;
