//! Paths with `**`.
//!
//! `"**/hand"` is the nearest part of that name. The check spells such a path out, so that building
//! follows it as any other. At the end of a path, it is every part below. A part that is itself named `**` wins.

use alloc::{rc::Rc, sync::Arc};
use core::any::TypeId;

use bevy_lineage_format::internal::{ComponentType, Fault, PartPath, Step, suggest};
use bevy_lineage_model::internal::mesh_for_material;
use bevy_platform::collections::{HashMap, HashSet};

use super::shape::{Budget, Shape, spend};
use crate::document::Node;

const ANY: &str = "**";

pub(crate) fn has_wildcard(path: &PartPath) -> bool {
    path.steps.iter().any(|step| &*step.name == ANY)
}

/// What the paths of one prefab mean, by their places in its file.
#[derive(Clone, Default)]
pub(super) struct Spellings {
    paths: HashMap<usize, Arc<[Step]>>,
    for_every_part: HashSet<usize>,
}

impl Spellings {
    pub(super) fn steps<'a>(&'a self, path: &'a PartPath) -> &'a [Step] {
        self.paths.get(&path.at).unwrap_or(&path.steps)
    }

    pub(super) fn is_every_part(&self, path: &PartPath) -> bool {
        self.for_every_part.contains(&path.at)
    }

    /// For the path of an override that means every part below something: the path of that.
    pub(super) fn above_every_part(
        &mut self,
        shape: &Shape,
        path: &PartPath,
        budget: &mut Budget,
    ) -> Result<Option<PartPath>, Fault> {
        let Some((_, above)) = path.steps.split_last().filter(|it| &*it.0.name == ANY) else {
            return Ok(None);
        };
        let above = self.spell(
            shape,
            &PartPath {
                at: path.at,
                steps: above.into(),
            },
            budget,
        )?;
        if !shape.part_at(&above)?.namesakes(ANY).is_empty() {
            return Ok(None);
        }
        self.for_every_part.insert(path.at);
        self.paths.insert(path.at, above.steps.clone());
        Ok(Some(above))
    }

    /// The same path with a name in each step.
    pub(super) fn spell(
        &mut self,
        mut shape: &Shape,
        path: &PartPath,
        budget: &mut Budget,
    ) -> Result<PartPath, Fault> {
        if !has_wildcard(path) {
            return Ok(path.clone());
        }
        let (mut spelled, mut is_anywhere) = (Vec::new(), false);
        for step in &*path.steps {
            if &*step.name == ANY && shape.namesakes(ANY).is_empty() {
                is_anywhere = true;
                continue;
            }
            let way = match core::mem::take(&mut is_anywhere) {
                true => nearest(shape, step, path.at, budget)?,
                false => vec![shape.find(step, path.at)?],
            };
            for index in way {
                let name = shape.parts[index].shape.name.clone();
                let nth = shape.namesakes(&name).iter().position(|&it| it == index);
                spelled.push(Step {
                    name,
                    nth,
                    line: None,
                });
                shape = &shape.parts[index].shape;
            }
        }
        if is_anywhere {
            let message =
                "Only the path of an override can end in `**`. Add a name, as in `\"**/hand\"`.";
            return Err(Fault::new(path.at, message));
        }
        let steps: Arc<[Step]> = spelled.into();
        self.paths.insert(path.at, steps.clone());
        Ok(PartPath { at: path.at, steps })
    }
}

/// The index of each part on the way to the nearest that a step names.
fn nearest(top: &Shape, step: &Step, at: usize, budget: &mut Budget) -> Result<Vec<usize>, Fault> {
    // Each with the place of its parent in this list, and its index among that one's parts.
    let (mut found, mut seen, mut next) = (vec![(top, 0, 0)], HashSet::new(), 0);
    while let Some(&(shape, ..)) = found.get(next) {
        if let Some(&index) = shape.namesakes(&step.name).get(step.nth.unwrap_or(0)) {
            spend(&mut budget.merges, found.len() as u64 / 32, at)?;
            let mut way = vec![index];
            while next != 0 {
                way.insert(0, found[next].2);
                next = found[next].1;
            }
            return Ok(way);
        }
        let new =
            (shape.parts.iter().enumerate()).filter(|(_, it)| seen.insert(Rc::as_ptr(&it.shape)));
        found.extend(new.map(|(index, part)| (&*part.shape, next, index)));
        next += 1;
    }
    let names = found[1..]
        .iter()
        .map(|it| &*it.0.name)
        .filter(|it| !it.is_empty());
    let message = format!(
        "There is no part {step} at any depth.{}",
        suggest(&step.name, names)
    );
    Err(Fault::new(at, message))
}

pub(super) fn check_for_every_part(node: &Node) -> Result<(), Fault> {
    let has_more = node.name.is_some()
        || node.bases().next().is_some()
        || !(node.parts.is_empty() && node.overrides.is_empty() && node.without_parts.is_empty());
    let message = "`\"**\"` is every part, and takes only `components` and `without`.";
    if has_more {
        Err(Fault::new(node.at, message))
    } else {
        Ok(())
    }
}

/// Whether what is stated for every part goes to one entity. A material goes only where there is a
/// mesh, and nothing else goes to the entity whose parts are meant.
pub(super) fn reaches(
    component: &ComponentType,
    is_part: bool,
    has: impl Fn(TypeId) -> bool,
) -> bool {
    mesh_for_material(component.info.type_path_table()).map_or(is_part, has)
}
