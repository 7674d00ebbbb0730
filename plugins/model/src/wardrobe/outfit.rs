//! Which of a wardrobe's garments one instance wears, as words that a shader reads too.
//!
//! The first word has the number of default garments, and above that the number of *extras*. Then
//! comes a bit for each default that is left off. Then two words for each extra: its garment, and
//! where in the outfit its styling is, or zero if it has the garment's. A styling is a mask, as that
//! of `Styling::mask`, and four words for each value that it has.

use bevy_color::{ColorToComponents, LinearRgba};
use bevy_lineage_support::internal::set_bits;
use bevy_math::Vec4;

use crate::style::{Glow, InstanceData, Styling, Tint};

#[derive(Clone, Copy, PartialEq)]
pub struct Outfit<'a>(pub &'a [u32]);

/// One garment of an outfit.
#[derive(Clone, Copy)]
pub struct Worn {
    /// Among the defaults, followed by the extras.
    pub index: u32,
    pub garment: u32,
    /// In the outfit.
    styling_at: u32,
}

pub(super) fn write(
    words: &mut Vec<u32>,
    defaults: u32,
    left_off: &[u32],
    extras: &[(u32, Option<Styling>)],
) {
    let start = words.len();
    words.push(defaults | (extras.len() as u32) << 16);
    words.resize(start + 1 + defaults.div_ceil(32) as usize, 0);
    for &default in left_off {
        words[start + 1 + default as usize / 32] |= 1 << (default % 32);
    }
    let first = words.len();
    words.extend(extras.iter().flat_map(|it| [it.0, 0]));
    for (index, styling) in extras
        .iter()
        .enumerate()
        .filter_map(|(index, it)| Some((index, it.1?)))
    {
        words[first + index * 2 + 1] = (words.len() - start) as u32;
        words.push(styling.mask());
        let values = (0..)
            .zip(styling.values())
            .filter(|(bit, _)| styling.mask() >> bit & 1 == 1);
        words.extend(values.flat_map(|(_, value)| value.to_array().map(f32::to_bits)));
    }
}

impl<'a> Outfit<'a> {
    /// The outfit that some words begin with.
    pub fn at_start_of(words: &'a [u32]) -> Self {
        let whole = Self(words);
        let last = whole
            .extras()
            .map(|it| it.styling_at as usize)
            .max()
            .filter(|&it| it > 0);
        let plain = 1 + whole.mask().len() + (words[0] >> 16) as usize * 2;
        Self(&words[..last.map_or(plain, |at| at + 1 + words[at].count_ones() as usize * 4)])
    }

    #[inline]
    fn defaults(self) -> u32 {
        self.0[0] & 0xffff
    }

    #[inline]
    fn mask(self) -> &'a [u32] {
        &self.0[1..][..self.defaults().div_ceil(32) as usize]
    }

    /// The default garments that it goes without.
    #[inline]
    pub fn left_off(self) -> impl Iterator<Item = u32> {
        let each =
            |(first, &word): (u32, &u32)| set_bits(word.into()).map(move |bit| first + bit as u32);
        (0..).step_by(32).zip(self.mask()).flat_map(each)
    }

    #[inline]
    pub fn extras(self) -> impl Iterator<Item = Worn> {
        let pairs = self.0[1 + self.mask().len()..]
            .chunks_exact(2)
            .take((self.0[0] >> 16) as usize);
        (self.defaults()..).zip(pairs).map(|(index, pair)| Worn {
            index,
            garment: pair[0],
            styling_at: pair[1],
        })
    }

    #[inline]
    pub fn worn(self) -> impl Iterator<Item = Worn> {
        let mask = self.mask();
        let defaults =
            (0..self.defaults()).filter(move |it| mask[*it as usize / 32] >> (it % 32) & 1 == 0);
        let worn = |index| Worn {
            index,
            garment: index,
            styling_at: 0,
        };
        defaults.map(worn).chain(self.extras())
    }

    /// The styling that a garment has in this outfit, unless that is its own.
    pub fn styling(self, worn: Worn) -> Option<Styling> {
        let (&mask, rest) = self.0[worn.styling_at as usize..]
            .split_first()
            .filter(|_| worn.styling_at > 0)?;
        let mut values = rest
            .chunks_exact(4)
            .map(|it| Vec4::from_slice(bytemuck::cast_slice(it)));
        let mut next = |bit: u32| (mask >> bit & 1 == 1).then(|| values.next()).flatten();
        Some(Styling {
            tint: next(0).map(|it| Tint(LinearRgba::from_vec4(it).into())),
            data: next(1).map(InstanceData),
            glow: next(2).map(|it| Glow(LinearRgba::from_vec3(it.truncate()).into())),
        })
    }
}
