//! Knows parts again that share their name, or have none, after a patch has moved them.
//!
//! A path picks among such *namesakes* by position, and a level gains a tree at its front with any
//! patch. So a save also lists what each of them was like, as a few checksums. A load pairs that
//! list with the parts of today, and reports a part for which it is not sure.

use core::{fmt, str::FromStr};

use bevy_ecs::prelude::*;
use bevy_lineage_asset::internal::is_outlined;
use bevy_lineage_format::internal::{NoEntities, Writer, is_always_derived};
use bevy_lineage_hierarchy::internal::name_of;
use bevy_lineage_prefab::internal::{
    author_of,
    authoring::{offered_components, pair_by, stated_bases},
    origin_of, parts_of,
    saving::label_of,
};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_reflect::TypeRegistry;
use bevy_transform::components::Transform;

/// What one part of a prefab is like. A checksum is zero if there is nothing to sum.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Signature {
    /// The prefab that it nests.
    base: u16,
    /// The types of its own components, and the names of its own parts.
    types: u16,
    /// Where it stands.
    place: u32,
    /// The values of its other components.
    values: u32,
}

impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{:x}.{:x}.{:x}.{:x}",
            self.base, self.types, self.place, self.values
        )
    }
}

impl FromStr for Signature {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut numbers = text
            .split('.')
            .map(|digits| u32::from_str_radix(digits, 16).ok());
        let mut next = || numbers.next().flatten().ok_or(());
        Ok(Self {
            base: next()? as u16,
            types: next()? as u16,
            place: next()?,
            values: next()?,
        })
    }
}

/// Saves keep these, so they must be the same in every release, as a CRC is.
fn checksum(text: &str) -> u32 {
    crc32fast::hash(text.as_bytes())
}

pub(crate) fn signatures(
    world: &World,
    registry: &TypeRegistry,
    writer: &mut Writer,
    parts: &[Entity],
) -> Vec<Signature> {
    let mut has_links = HashMap::new();
    let sign = |&part: &Entity| {
        let origin = origin_of(world, part);
        let (base, mut types, mut values) = (stated_bases(world, origin).0, Vec::new(), Vec::new());
        for id in offered_components(world, part) {
            // What comes from the nested prefab is rebalanced without the part becoming another.
            let author =
                author_of(world, part, id).filter(|&author| origin_of(world, author) == origin);
            let info = world
                .components()
                .get_info(id)
                .filter(|info| !is_outlined(info));
            let value = || {
                let type_ = registry.get(info?.type_id()?)?;
                Some((
                    type_.type_info(),
                    type_
                        .data::<ReflectComponent>()?
                        .reflect(world.entity(author?))?,
                ))
            };
            let Some((info, value)) = value().filter(|(info, _)| {
                !is_always_derived(info.type_path()) && !info.is::<Transform>()
            }) else {
                continue;
            };
            types.push(info.type_path());
            let mut text = info.type_path().to_owned();
            if !*has_links.entry(id).or_insert_with(|| writer.may_link(info))
                && writer
                    .write_value(info, (value, None), &mut NoEntities, &mut text)
                    .is_ok()
            {
                values.push(text);
            }
        }
        if base.is_none() {
            types.extend(parts_of(world, part).map(|part| name_of(world, part)));
        }
        types.sort_unstable();
        values.sort_unstable();
        let place = world
            .get::<Transform>(part)
            .map(|it| it.translation)
            .filter(|it| it.length_squared() > 0.0);
        Signature {
            base: checksum(
                base.and_then(|base| label_of(world, base))
                    .unwrap_or_default(),
            ) as u16,
            types: checksum(&types.join(" ")) as u16,
            place: place.map_or(0, |it| {
                crc32fast::hash(it.to_array().map(f32::to_le_bytes).as_flattened())
            }),
            values: checksum(&values.join(" ")),
        }
    };
    parts.iter().map(sign).collect()
}

/// For each of the `old` parts: its index among the `new` ones, if that is sure enough.
pub(crate) fn pair(old: &[Signature], new: &[Signature], are_named: bool) -> Vec<Option<usize>> {
    let mut partners = vec![None; old.len()];
    let (mut old_left, mut new_left) = (Vec::from_iter(0..old.len()), Vec::from_iter(0..new.len()));
    // Among parts that are alike in everything, any will do.
    let lists = (&mut old_left, &mut new_left);
    pair_by(
        lists,
        |it| Some(old[it]),
        |it| Some(new[it]),
        |old, new| partners[old] = Some(new),
    );

    // Each of these passes over more. Something must be left that tells a chest from a lamp.
    let blank = Signature::default();
    let loosenings: [&dyn Fn(Signature) -> Option<Signature>; 5] = [
        &|it| Some(Signature { values: 0, ..it }),
        &|it| {
            (it.place != 0).then_some(Signature {
                base: it.base,
                place: it.place,
                ..blank
            })
        },
        &|it| Some(Signature { place: 0, ..it }),
        &|it| {
            Some(Signature {
                base: it.base,
                types: it.types,
                ..blank
            })
        },
        &|it| {
            (are_named || it.base != 0).then_some(Signature {
                base: it.base,
                ..blank
            })
        },
    ];
    let (kind, mut kinds) = (
        |it: Signature| (it.base, it.types),
        HashMap::<_, usize>::new(),
    );
    old.iter()
        .for_each(|&it| *kinds.entry(kind(it)).or_default() += 1);
    for loosen in loosenings {
        // A part that has moved is known only between the same neighbours, unless it is the only one
        // of its kind. Otherwise a new tree would get the damage of one that has been taken out.
        let (mut after_old, mut after_new) = (vec![None; old.len()], vec![None; new.len()]);
        let paired = HashSet::<usize>::from_iter(partners.iter().flatten().copied());
        (1..old.len()).for_each(|it| after_old[it] = partners[it - 1].or(after_old[it - 1]));
        (1..new.len())
            .for_each(|it| after_new[it] = paired.get(&(it - 1)).copied().or(after_new[it - 1]));
        let loose = |signature: Signature, after: Option<usize>| {
            let key = loosen(signature)?;
            let is_ambiguous = key.place == 0 && kinds.get(&kind(signature)) != Some(&1);
            Some((key, after.filter(|_| is_ambiguous)))
        };
        let (of_old, of_new) = (
            |it: usize| loose(old[it], after_old[it]),
            |it: usize| loose(new[it], after_new[it]),
        );

        // If one has come or gone among parts that look alike, nothing tells which.
        let mut surplus = HashMap::<_, isize>::new();
        old_left
            .iter()
            .filter_map(|&it| of_old(it))
            .for_each(|key| *surplus.entry(key).or_default() += 1);
        new_left
            .iter()
            .filter_map(|&it| of_new(it))
            .for_each(|key| *surplus.entry(key).or_default() -= 1);
        let key = |key: Option<_>| key.filter(|key| surplus[key] == 0);
        let lists = (&mut old_left, &mut new_left);
        pair_by(
            lists,
            |it| key(of_old(it)),
            |it| key(of_new(it)),
            |old, new| partners[old] = Some(new),
        );
    }
    partners
}
