//! What a save of a prefab has to take from its file word for word.
//!
//! `Inherited(..)` and an override of `"**"` are rules, and a prefab has only their results. Writing
//! those out would end the rule: a new part of the base would no longer get what every part has.

use alloc::sync::Arc;

use bevy_ecs::{component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::internal::subtree;
use bevy_lineage_prefab::internal::authoring::{Receipt, dropped_components, is_stated};
use bevy_platform::collections::HashMap;

use super::{Built, Library};

/// What the overrides of `"**"` have done to one entity.
#[derive(Default)]
pub(super) struct ForEveryPart {
    /// The text of each that is for the parts below it.
    pub(super) texts: Vec<Arc<str>>,
    /// The components that it has got from those, and without a receipt the ones that it has lost.
    pub(super) results: Vec<(ComponentId, Option<Receipt>)>,
}

/// The rules of one prefab's file that still hold.
#[derive(Default)]
pub(crate) struct Quotes {
    /// The text of a component, or `None` if an override of `"**"` says all that there is to say.
    pub(crate) components: HashMap<(Entity, ComponentId), Option<Arc<str>>>,
    pub(crate) for_every_part: EntityHashMap<Vec<Arc<str>>>,
}

/// Whether a text means the same in any file.
fn is_portable(text: &str) -> bool {
    !["./", ".\\", "Prefab("].iter().any(|it| text.contains(it))
}

impl Quotes {
    pub(crate) fn of(world: &World, prefab: Entity) -> Self {
        let files = (world.get_resource::<Library>().into_iter()).flat_map(|it| it.files.values());
        let mut all = files.flat_map(|it| it.prefabs.values());
        let (mut quotes, built) = (Self::default(), all.find(|it| it.root == prefab));
        let Some(built) = built else {
            return quotes;
        };
        let amended = (built.followers.iter()).filter_map(|it| it.amendment_text(world));
        (quotes.components).extend(
            amended
                .filter(|(_, text)| is_portable(text))
                .map(|(place, text)| (place, Some(text))),
        );
        if can_keep_every_part(world, built) {
            for (&entity, applied) in &built.applied {
                quotes.add(world, entity, &applied.for_every_part);
            }
        }
        quotes
    }

    fn add(&mut self, world: &World, entity: Entity, done: &ForEveryPart) {
        if !done.texts.is_empty() {
            self.for_every_part.insert(entity, done.texts.clone());
        }
        for &(id, receipt) in &done.results {
            let is_untouched = match receipt {
                Some(receipt) => receipt.is_untouched(world, entity),
                None => dropped_components(world, entity).contains(&id),
            };
            if is_untouched {
                self.components.insert((entity, id), None);
            }
        }
    }
}

/// A part can state another value than every part has, or go without. But a file has no words for
/// one that has its base's value again, or that has come since and has none.
fn can_keep_every_part(world: &World, built: &Built) -> bool {
    let mut all = (built.applied.iter()).filter(|(it, _)| world.get_entity(**it).is_ok());
    all.all(|(&entity, applied)| {
        let ForEveryPart { texts, results } = &applied.for_every_part;
        let is_stated = |&(id, _): &(ComponentId, _)| {
            is_stated(world, entity, id) || dropped_components(world, entity).contains(&id)
        };
        let has_same_parts = || {
            let parts = subtree(world, entity, |_| true);
            parts.iter().all(|it| built.applied.contains_key(it))
        };
        results.iter().all(is_stated)
            && texts.iter().all(|it| is_portable(it))
            && (texts.is_empty() || has_same_parts())
    })
}
