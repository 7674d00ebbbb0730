//! What a game can see of a run, with no entity ids in it.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_lineage::prelude::*;

use super::run::{Endings, Life, OwnedBy, Owns, Run};
use crate::{
    files::project::Aim,
    fixture::{Attack, Health},
};

/// Where an entity is, or would be if it were not folded. No two siblings have one name.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub root: usize,
    pub names: Vec<String>,
}

fn child_named(run: &Run, parent: Entity, name: &str) -> Option<Entity> {
    (run.children(parent).into_iter())
        .find(|&it| run.get::<Name>(it).is_some_and(|it| it.as_str() == name))
}

impl Place {
    fn of(run: &Run, mut entity: Entity) -> Option<Self> {
        let mut names = Vec::new();
        while let Some(parent) = run.parent(entity) {
            names.insert(0, run.get::<Name>(entity)?.to_string());
            entity = parent;
        }
        let root = run.roots.iter().position(|&it| it == entity)?;
        Some(Self { root, names })
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.root == other.root && self.names.starts_with(&other.names)
    }

    /// The last entity on the way, and the names of the folded parts from there.
    fn reach(&self, run: &Run) -> (Entity, &[String]) {
        let (mut entity, mut rest) = (run.roots[self.root], &self.names[..]);
        while let Some(child) = rest.first().and_then(|name| child_named(run, entity, name)) {
            (entity, rest) = (child, &rest[1..]);
        }
        (entity, rest)
    }

    /// The entity, for which it unfolds the nearest instances above.
    pub fn unfold(&self, run: &mut Run) -> Entity {
        let mut above = Self {
            root: self.root,
            names: self.names.clone(),
        };
        while let (mut entity, [_, ..]) = self.reach(run) {
            assert!(above.names.pop().is_some(), "{self:?} does not unfold");
            let is_folded = |entity| {
                let prefabs = [run.bases[1], run.bases[2]];
                prefabs.iter().any(|&it| run.is_instance_of(entity, it))
            };
            while !is_folded(entity) {
                entity = run
                    .parent(entity)
                    .unwrap_or_else(|| panic!("nothing has folded {self:?}"));
            }
            run.entity_mut(entity).unfold();
        }
        self.reach(run).0
    }
}

/// Of all entities, parents first.
pub fn places(run: &Run) -> Vec<Place> {
    let below = |&root| bevy_lineage::hierarchy::internal::subtree(run, root, |_| true);
    let all = run.roots.iter().flat_map(below);
    all.map(|it| Place::of(run, it).unwrap()).collect()
}

/// The gameplay of an entity. A part can be folded only if it has none.
fn gameplay(run: &Run, entity: Entity) -> String {
    let place = |entity| Place::of(run, entity);
    let values = (
        (
            run.get::<Health>(entity),
            run.get::<Life>(entity),
            run.get::<Endings>(entity),
        ),
        (run.get::<Attack>(entity), run.get_shared::<Attack>(entity)),
        run.get::<Aim>(entity).map(|it| place(it.0)),
        run.get::<OwnedBy>(entity).map(|it| place(it.0)),
        Vec::from_iter(
            run.get::<Owns>(entity)
                .into_iter()
                .flat_map(|it| it.iter().map(place)),
        ),
        run.get::<Swarm>(entity).map(|swarm| {
            let tints = Vec::from_iter((0..swarm.len()).map(|it| swarm.get::<Tint>(it)));
            (run.get::<Name>(swarm.prefab()), swarm.transforms(), tints)
        }),
    );
    format!("{values:?}")
}

/// What a part has whether it is folded or not.
fn look(run: &Run, place: &Place) -> String {
    let (root, path) = (run.roots[place.root], place.names.join("/"));
    let attached = run
        .attached_at(root, &path)
        .and_then(|it| run.get::<Name>(it));
    format!("{:?}", (run.get_at::<Tint>(root, &path), attached))
}

fn is_reached_by_transforms(run: &Run, entity: Entity) -> bool {
    run.get::<Disabled>(entity).is_none()
        && (run.parent(entity)).is_none_or(|it| is_reached_by_transforms(run, it))
}

fn position(run: &Run, place: &Place) -> Option<Vec3> {
    let (root, names) = (run.roots[place.root], place.names.join("/"));
    let transform = run.part_transform(root, &names)?;
    Some(transform.transform_point(Vec3::Z * 0.3))
}

/// `whole` has an entity for each that `folded` has, and perhaps for its folded parts.
pub fn assert_agree(folded: &Run, whole: &Run, context: &dyn Fn() -> String) {
    let all = places(whole);
    let extra = places(folded).into_iter().find(|it| !all.contains(it));
    assert_eq!(extra, None, "missing in {}", context());
    assert_eq!(folded.roots.len(), whole.roots.len(), "{}", context());
    for place in &all {
        let ((own, rest), other) = (place.reach(folded), place.reach(whole).0);
        let seen = if rest.is_empty() {
            own
        } else {
            Entity::PLACEHOLDER
        };
        assert_eq!(
            gameplay(folded, seen),
            gameplay(whole, other),
            "{place:?} of {}",
            context()
        );
        assert_eq!(
            look(folded, place),
            look(whole, place),
            "{place:?} of {}",
            context()
        );
        if rest.is_empty() {
            let is_disabled = |run: &Run, entity| run.get::<Disabled>(entity).is_some();
            assert_eq!(
                is_disabled(folded, own),
                is_disabled(whole, other),
                "{place:?} of {}",
                context()
            );
        }
        if is_reached_by_transforms(whole, other) {
            let [a, b] = [folded, whole].map(|run| position(run, place));
            let is_near = a.zip(b).is_some_and(|(a, b)| a.distance(b) < 1e-2);
            assert!(is_near, "{a:?} against {b:?} at {place:?} of {}", context());
        }
    }
}
