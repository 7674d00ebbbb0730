//! Finds what is wrong with documents only in the light of their bases and of the world.
//!
//! A file with an error must change no prefab. So each prefab is first built as a [`Shape`], which
//! has only the names of its parts and the types of its components. Paths and limits are checked on
//! that.

use alloc::rc::Rc;

use bevy_ecs::{entity::EntityHashMap, prelude::*, relationship::RelationshipAccessor};
use bevy_lineage_format::internal::{Fault, Link, PartPath, PrefabName};
use bevy_lineage_model::internal::{Attachment, Overrides};
use bevy_lineage_prefab::{
    Prefab, PrefabSettings,
    internal::authoring::{is_inheritable, resolve_tree},
};
use bevy_lineage_support::internal::settings;
use bevy_platform::collections::HashMap;

use super::{
    names::{Names, Target},
    shape::{Budget, Origin, Part, Shape, spend},
    wildcards::{Spellings, check_for_every_part, reaches},
};
use crate::{
    LoadError,
    document::Node,
    limits::{self, too_deep},
};

struct Checker<'a> {
    world: &'a mut World,
    names: &'a Names,
    units: Vec<Option<Rc<Shape>>>,
    built: EntityHashMap<Rc<Shape>>,
    budget: Budget,
    /// The file of the unit that is being checked.
    file: usize,
    spellings: Spellings,
}

/// Returns what the paths of each unit mean.
pub(super) fn check(
    world: &mut World,
    names: &Names,
    order: &[usize],
) -> Result<Vec<Spellings>, LoadError> {
    for file in &names.files {
        (file.document.dependencies.check_stores(world))
            .map_err(|fault| file.document.locate(fault))?;
    }
    let entities = limits::PREFAB_ENTITIES * names.files.len() as u64;
    let mut checker = Checker {
        world,
        names,
        units: vec![None; names.units.len()],
        built: EntityHashMap::new(),
        budget: Budget {
            entities,
            merges: entities,
        },
        file: 0,
        spellings: Spellings::default(),
    };
    let mut spellings = vec![Spellings::default(); names.units.len()];
    for &index in order {
        let unit = &names.units[index];
        checker.file = unit.file;
        let shape = checker.check_prefab(names.prefab(unit).1);
        checker.units[index] = Some(Rc::new(
            shape.map_err(|fault| names.document(unit).locate(fault))?,
        ));
        spellings[index] = core::mem::take(&mut checker.spellings);
    }
    Ok(spellings)
}

fn check_unmoved(node: &Node) -> Result<(), Fault> {
    let message =
        "Only a new entry of `parts` can have `before`. Inherited parts keep their base's order.";
    (node.before.as_ref()).map_or(Ok(()), |path| Err(Fault::new(path.at, message)))
}

/// `moves` are the indices of new parts, each with the path of the sibling that it comes before.
fn move_parts(
    shape: &mut Shape,
    inherited: usize,
    moves: Vec<(usize, &PartPath)>,
) -> Result<(), Fault> {
    for (index, path) in moves {
        let next = shape.find(&path.steps[0], path.at)?;
        if next >= inherited || shape.open(next).edit.get_or_insert_default().dropped {
            let message = "`before` names an inherited part that stays. New parts come in the order of `parts`.";
            return Err(Fault::new(path.at, message));
        }
        shape.open(index).edit.get_or_insert_default().before = Some(next);
    }
    Ok(())
}

impl Checker<'_> {
    fn check_prefab(&mut self, node: &Node) -> Result<Shape, Fault> {
        let mut shape = Shape::named(Origin::Root, node.name.clone().unwrap_or_default());
        check_unmoved(node)?;
        self.apply(&mut shape, node, 0)?;
        shape.finish();

        let limit = settings::<PrefabSettings>(self.world).max_instance_size;
        if shape.size >= limit.into() {
            return Err(Fault::new(
                node.at,
                format!(
                    "An instance of this would have more than {limit} entities. Nest less, or raise \
                 `PrefabSettings::max_instance_size`."
                ),
            ));
        } else if shape.depth > limits::PART_DEPTH {
            return Err(too_deep(node.at));
        }
        spend(&mut self.budget.entities, shape.stored + 1, node.at)?;

        let statements = node.tree().into_iter().flat_map(|node| &node.components);
        for link in statements.flat_map(|statement| &statement.links) {
            match link {
                Link::Part(path) => {
                    _ = shape.part_at(&self.spellings.spell(&shape, path, &mut self.budget)?)?
                }
                Link::Prefab(prefab) => _ = self.names.find(self.file, &prefab.0)?,
                Link::Asset(_)
                | Link::InlineAsset(_)
                | Link::Instance(..)
                | Link::Elsewhere(..) => {}
            }
        }
        Ok(shape)
    }

    fn shape_of(&mut self, name: &PrefabName) -> Result<Rc<Shape>, Fault> {
        match self.names.find(self.file, name)? {
            Target::Unit(unit) => Ok(self.units[unit].clone().expect("bases are checked first")),
            Target::Built(entity) if self.world.get::<Prefab>(entity).is_none() => Err(Fault::new(
                name.at,
                "This prefab has been despawned. Leave the prefabs of a file to the plugin.",
            )),
            Target::Built(entity) => {
                if !self.built.contains_key(&entity) {
                    resolve_tree(self.world, entity);
                }
                Shape::of_built(self.world, entity, &mut self.built, 0)
                    .ok_or_else(|| too_deep(name.at))
            }
        }
    }

    fn apply(&mut self, shape: &mut Shape, node: &Node, depth: usize) -> Result<(), Fault> {
        let edit = shape.edit.get_or_insert_default();
        if depth > limits::PART_DEPTH {
            return Err(too_deep(node.at));
        } else if core::mem::replace(&mut edit.stated, true) {
            let message = "Another entry has this part already. Merge the two.";
            return Err(Fault::new(node.at, message));
        }
        edit.name.clone_from(&node.name);

        if node.bases().next().is_some() {
            let mut bases = Vec::new();
            for base in node.bases() {
                let (shape, nested) = (self.shape_of(base)?, depth > 0);
                bases.push(Part { shape, nested });
            }
            let own = Rc::new(core::mem::take(shape));
            let inherited = Part {
                shape: own.clone(),
                nested: false,
            };
            bases.insert(usize::from(node.base.is_some()), inherited);
            *shape = Shape::merge(&own, &bases, &mut self.budget, node.at)?;
        }
        self.apply_components(shape, node)?;

        let (inherited, mut moves) = (shape.parts.len(), Vec::new());
        let mut taken = HashMap::<&str, usize>::new();
        for part in &node.parts {
            let namesake = part.name.as_deref().and_then(|name| {
                let nth = taken.entry(name).and_modify(|nth| *nth += 1).or_default();
                shape.namesakes(name).get(*nth).copied()
            });
            let index = namesake.unwrap_or_else(|| {
                let origin = Origin::Stated(core::ptr::from_ref(part).addr());
                let new = Shape::named(origin, part.name.clone().unwrap_or_default());
                shape.push(Part {
                    shape: Rc::new(new),
                    nested: false,
                })
            });
            if namesake.is_some() {
                check_unmoved(part)?;
            }
            moves.extend(part.before.as_deref().map(|path| (index, path)));
            self.apply(shape.open(index), part, depth + 1)?;
        }
        let mut for_every_part = Vec::new();
        for (path, changes) in &node.overrides {
            check_unmoved(changes)?;
            if let Some(above) = self
                .spellings
                .above_every_part(shape, path, &mut self.budget)?
            {
                for_every_part.push((above, changes));
            } else {
                let path = self.spellings.spell(shape, path, &mut self.budget)?;
                self.apply(shape.open_path(&path)?, changes, depth + path.steps.len())?;
            }
        }
        for path in &node.without_parts {
            let path = self.spellings.spell(shape, path, &mut self.budget)?;
            shape.open_path(&path)?.edit.get_or_insert_default().dropped = true;
        }
        for (above, changes) in for_every_part {
            check_for_every_part(changes)?;
            self.apply_everywhere(
                shape.open_path(&above)?,
                changes,
                [depth + above.steps.len(); 2],
            )?;
        }
        move_parts(shape, inherited, moves)
    }

    /// `top` is the depth of the shape whose parts are meant.
    fn apply_everywhere(
        &mut self,
        shape: &mut Shape,
        node: &Node,
        [top, depth]: [usize; 2],
    ) -> Result<(), Fault> {
        if depth > limits::PART_DEPTH {
            return Err(too_deep(node.at));
        }
        spend(&mut self.budget.merges, 1, node.at)?;
        let has = |type_id| shape.components.contains(&type_id);
        let reaching = Node::default().filled_from(node, |it| reaches(it, depth > top, has));
        self.apply_components(shape, &reaching)?;
        (0..shape.parts.len())
            .try_for_each(|it| self.apply_everywhere(shape.open(it), node, [top, depth + 1]))
    }

    fn apply_components(&mut self, shape: &mut Shape, node: &Node) -> Result<(), Fault> {
        let world = &mut *self.world;
        for statement in &node.components {
            let component = &statement.component;
            let (id, type_id) = (
                component.reflect.register_component(world),
                component.info.type_id(),
            );
            if component.info.is::<Attachment>() || component.info.is::<Overrides>() {
                let message = "Only an instance has this. In a prefab, change a part under `overrides`, and attach \
                               a prefab as a part with a `base` and the component `Attached`.";
                return Err(Fault::new(component.at, message));
            }
            let inherited = shape.components.contains(&type_id);
            if !inherited && let Some(gap) = statement.gap.as_ref() {
                return Err(gap.fault());
            }
            let accessor = world
                .components()
                .get_info(id)
                .and_then(|info| info.relationship_accessor());
            if matches!(
                accessor,
                Some(RelationshipAccessor::RelationshipTarget { .. })
            ) {
                return Err(Fault::new(
                    component.at,
                    format!(
                        "Bevy fills `{}` in itself. Put its relationship on the other entities.",
                        component.name(),
                    ),
                ));
            }
            if !inherited && is_inheritable(world, id) {
                shape.components.push(type_id);
            }
        }
        for (directive, subject) in &node.directives {
            let id = subject.reflect.register_component(world);
            if directive.component(world, id).is_none() {
                return Err(Fault::new(
                    subject.at,
                    format!(
                        "`{directive:?}` is for shared components, and `{}` is none. Call \
                     `share_component` for it, or remove this entry.",
                        subject.name(),
                    ),
                ));
            }
        }
        let is_dropped = |type_id| {
            node.without
                .iter()
                .any(|other| other.info.type_id() == type_id)
        };
        shape.components.retain(|&type_id| !is_dropped(type_id));
        Ok(())
    }
}
