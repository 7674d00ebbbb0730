//! Each hold on Bevy's internals: what a new version of Bevy may break without a word.

pub(crate) mod sprite_picking;
