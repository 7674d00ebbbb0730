//! Lets the crate that can name one of Bevy's types tell the file format of a field in it.

use bevy_reflect::Reflect;

/// Type data for a struct with a field that reflection ignores, and that has one of a few values.
#[derive(Clone)]
pub struct ReflectHiddenField {
    /// The name of the field.
    pub name: &'static str,
    /// The word for the value that a struct has in it.
    pub get: fn(&dyn Reflect) -> &'static str,
    /// Each word, with what gives a struct that value.
    pub choices: &'static [(&'static str, fn(&mut dyn Reflect))],
}
