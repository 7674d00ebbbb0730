//! What a game may do to a part without asking whether that is folded.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use proptest::prelude::*;

use super::{run::Run, view::Place};
use crate::fixture::Health;

#[derive(Clone, Copy, Debug)]
pub enum OfPart {
    /// `None` reverts a component.
    Tint(Option<u8>),
    TintEveryPart(Option<u8>),
    Place(u8),
    Health(Option<u32>),
    Attach(Option<usize>),
    Offset(u8),
    Socket,
}

pub fn of_part() -> impl Strategy<Value = OfPart> {
    let maybe = |values| prop::option::weighted(0.7, values);
    prop_oneof![
        maybe(0..3_u8).prop_map(OfPart::Tint),
        maybe(0..3_u8).prop_map(OfPart::TintEveryPart),
        (0..9_u8).prop_map(OfPart::Place),
        prop::option::of(0..6_u32).prop_map(OfPart::Health),
        prop::option::weighted(0.8, 0..2_usize).prop_map(OfPart::Attach),
        (0..4_u8).prop_map(OfPart::Offset),
        Just(OfPart::Socket),
    ]
}

fn put<T: Component>(root: &mut EntityWorldMut, path: &str, value: Option<T>) {
    match value {
        Some(value) => root.insert_at(path, value),
        None => root.revert_at::<T>(path),
    };
}

impl OfPart {
    pub fn apply(self, run: &mut Run, place: &Place, step: usize) {
        let (id, path, tools) = (run.roots[place.root], place.names.join("/"), run.tools);
        // A clip writes the joints, whatever a game does to them.
        let can_move = !path.is_empty() && !run.is_instance_of(id, run.knight);
        let is_swarm = run.get::<Swarm>(id).is_some();
        let tint = |it: u8| Tint(Color::linear_rgb(it.into(), 0.0, 0.0));
        let up = |it: u8| Transform::from_xyz(0.0, it.into(), 0.0);
        let root = &mut run.entity_mut(id);
        match self {
            _ if is_swarm && !path.is_empty() => {}
            Self::Tint(value) => put(root, &path, value.map(tint)),
            Self::TintEveryPart(value) => put(
                root,
                format!("{path}/**").trim_start_matches('/'),
                value.map(tint),
            ),
            Self::Place(value) if can_move => put(root, &path, Some(up(value))),
            Self::Place(_) => {}
            Self::Health(value) => put(root, &path, value.map(Health)),
            Self::Attach(Some(tool)) => _ = root.attach_at(path, tools[tool]),
            Self::Attach(None) => _ = root.detach_at(path),
            Self::Offset(_) | Self::Socket if path.is_empty() => {}
            Self::Offset(by) => {
                let offset = up(by).with_rotation(Quat::from_rotation_x(by.into()));
                root.entry::<PartOffsets>()
                    .or_default()
                    .get_mut()
                    .set(path, offset);
            }
            Self::Socket => {
                _ = root.with_child((Name::new(format!("new {step}")), Socket::new(path), up(1)))
            }
        }
    }
}
