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
    author_of, label_of, offered_components, origin_of, pair_by, parts_of, stated_bases,
};
use bevy_platform::collections::HashMap;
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
    for loosen in loosenings {
        // If one has come or gone among parts that look alike, nothing tells which.
        let mut surplus = HashMap::<Signature, isize>::new();
        let counted = (old_left.iter().map(|&it| (old[it], 1)))
            .chain(new_left.iter().map(|&it| (new[it], -1)));
        for (key, count) in
            counted.filter_map(|(signature, count)| Some((loosen(signature)?, count)))
        {
            *surplus.entry(key).or_default() += count;
        }
        let key = |signature| loosen(signature).filter(|key| surplus[key] == 0);
        let lists = (&mut old_left, &mut new_left);
        pair_by(
            lists,
            |it| key(old[it]),
            |it| key(new[it]),
            |old, new| partners[old] = Some(new),
        );
    }
    partners
}
