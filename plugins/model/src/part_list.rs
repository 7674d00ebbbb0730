//! Parts of a prefab in one flat list, with what each gets from those above it.

use core::ops::Range;

use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::overriding::is_attachment;
use bevy_lineage_prefab::internal::{Carrier, origin_of, parts_of};
use bevy_transform::components::Transform;

use crate::{
    look::{Resolver, Subject},
    overrides::Overrides,
    parts::Context,
    style::Styling,
};

pub(crate) struct Listed {
    pub(crate) node: Entity,
    pub(crate) origin: Entity,
    /// It comes earlier. The root is its own.
    pub(crate) parent: usize,
    /// The index after its last descendant. What an instance attaches is listed after all that.
    pub(crate) end: usize,
    /// Whether it is the top of an attachment.
    pub(crate) is_attachment: bool,
    /// From its parent.
    pub(crate) rest: Transform,
    pub(crate) state: State,
}

/// How a part is shown.
#[derive(Clone, PartialEq)]
pub(crate) struct State {
    /// `false` for a part that is an entity, or is folded into another, and for one that is left out.
    pub(crate) is_carried: bool,
    /// Its overrides.
    pub(crate) own: Overrides,
    /// From the root down.
    pub(crate) styling: Styling,
    pub(crate) context: Context,
    /// What its parts get.
    pub(crate) below: Context,
}

/// The root comes first, and each part is followed by those below it.
#[derive(Default)]
pub(crate) struct PartList(pub(crate) Vec<Listed>);

/// What a list begins with.
#[derive(Clone, Copy)]
pub(crate) struct Top<'a> {
    pub(crate) prefab: Entity,
    /// `None` for a swarm's member, which shows its prefab's own look too.
    pub(crate) carrier: Option<&'a Carrier>,
    pub(crate) context: &'a Context,
}

impl PartList {
    /// Lists the parts that `is_wanted` picks, by their parent's index and their node. `None` if
    /// those are more than `most`.
    pub(crate) fn of(
        (world, resolver): (&World, &Resolver),
        top: Top,
        most: usize,
        is_wanted: impl FnMut(&Self, usize, Entity) -> bool,
    ) -> Option<Self> {
        let (context, below) = match top.carrier {
            Some(_) => (top.context.clone(), top.context.clone()),
            // The prefab's own styling comes with each member, who may have another.
            None => (top.context).enter(
                resolver,
                &Subject::any_part(world, top.prefab),
                Styling::default(),
            ),
        };
        let mut list = Self(vec![Listed {
            node: top.prefab,
            origin: top.prefab,
            parent: 0,
            end: 1,
            is_attachment: false,
            // The root is where its instance is.
            rest: Transform::IDENTITY,
            state: State {
                is_carried: true,
                own: Overrides::default(),
                styling: Styling::default(),
                context,
                below,
            },
        }]);
        list.add_below((world, resolver), 0, top.carrier, most + 1, is_wanted)?;
        Some(list)
    }

    /// Lists a prefab that is attached to a part.
    pub(crate) fn attach(
        &mut self,
        tools: (&World, &Resolver),
        holder: usize,
        prefab: Entity,
        most: usize,
    ) -> Range<usize> {
        let first = self.0.len();
        self.push(tools, holder, prefab, true);
        self.0[first].is_attachment = true;
        if self
            .add_below(tools, first, None, first + most + 1, |_, _, _| true)
            .is_none()
        {
            self.0.truncate(first);
        }
        first..self.0.len()
    }

    fn add_below(
        &mut self,
        (world, resolver): (&World, &Resolver),
        top: usize,
        carrier: Option<&Carrier>,
        limit: usize,
        mut is_wanted: impl FnMut(&Self, usize, Entity) -> bool,
    ) -> Option<()> {
        let (mut unvisited, mut parent) = (Vec::new(), top);
        loop {
            let first = unvisited.len();
            let parts =
                parts_of(world, self.0[parent].node).filter(|&it| is_wanted(self, parent, it));
            unvisited.extend(parts.map(|it| (parent, it)));
            unvisited[first..].reverse();
            let Some((above, node)) = unvisited.pop() else {
                break;
            };
            parent = Some(self.0.len()).filter(|&it| it < limit)?;
            let is_carried =
                above != top || carrier.is_none_or(|it| it.carries(origin_of(world, node)));
            self.push((world, resolver), above, node, is_carried);
        }
        for index in (top + 1..self.0.len()).rev() {
            let Listed { parent, end, .. } = self.0[index];
            self.0[parent].end = self.0[parent].end.max(end);
        }
        Some(())
    }

    fn push(
        &mut self,
        (world, resolver): (&World, &Resolver),
        parent: usize,
        node: Entity,
        is_carried: bool,
    ) {
        let above = &self.0[parent].state;
        let (own, context) = above.below.split(world, node);
        let subject = Subject::any_part(world, node).with(&own);
        let styling = subject.styling();
        let (context, below) = context.enter(resolver, &subject, styling);
        let rest = subject.get().copied().unwrap_or_default();
        let state = State {
            is_carried: is_carried && above.is_carried && !above.below.displaces(world, node),
            styling: styling.below(above.styling),
            own,
            context,
            below,
        };
        self.0.push(Listed {
            node,
            origin: origin_of(world, node),
            parent,
            end: self.0.len() + 1,
            is_attachment: is_attachment(world, node),
            rest,
            state,
        });
    }

    pub(crate) fn children(&self, part: usize) -> impl Iterator<Item = usize> {
        let within = move |child: usize| (child < self.0[part].end).then_some(child);
        core::iter::successors(within(part + 1), move |&child| within(self.0[child].end))
    }

    /// A part, its parent, and so on up to the root.
    pub(crate) fn line(&self, part: usize) -> impl Iterator<Item = usize> {
        core::iter::successors(Some(part), |&it| (it > 0).then(|| self.0[it].parent))
    }

    /// The part that some origins lead to from the root.
    pub(crate) fn follow(&self, origins: &[Entity]) -> Option<usize> {
        (origins.iter()).try_fold(0, |at, &origin| {
            self.children(at).find(|&it| self.0[it].origin == origin)
        })
    }
}
