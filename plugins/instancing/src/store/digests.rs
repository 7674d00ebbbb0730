//! Finds the members of a swarm that have changed.
//!
//! Members have no change ticks, and a swarm hands out its arrays to be written. So each block of
//! members has a hash, which takes far less memory than a copy.

use alloc::sync::Arc;
use core::{
    hash::{BuildHasher, Hash, Hasher},
    ops::Range,
    time::Duration,
};

use bevy_lineage_support::internal::BLOCK;
use bevy_platform::hash::FixedHasher;
use bytemuck::cast;

use super::{inputs::Changes, playbacks};
use crate::{
    baking::Bakery,
    source::{
        rows::{Places, Rows},
        swarm_outfits::SwarmOutfits,
    },
};

/// So many blocks tell whether all of a swarm is on the move.
const SAMPLES: usize = 8;
const UNKNOWN: u64 = 0;

#[derive(Default)]
pub(super) struct Digests {
    blocks: Vec<u64>,
    /// By block. It is shared with the frame's input, which has gone by the next frame.
    changed: Arc<Vec<bool>>,
    /// Whether all samples had changed the last time.
    was_restless: bool,
    words: Vec<[u32; 4]>,
}

impl Digests {
    /// What has changed since the last call.
    pub(super) fn follow(
        &mut self,
        rows: &Rows,
        outfits: Option<&SwarmOutfits>,
        clips: (&Bakery, Duration),
    ) -> Changes<'static> {
        let count = rows.len().div_ceil(BLOCK);
        let (changed, step) = (Arc::make_mut(&mut self.changed), count / SAMPLES + 1);
        let mut is_restless = !self.blocks.is_empty();
        self.blocks.resize(count, UNKNOWN);
        changed.resize(count, true);
        let mut look_at = |block: usize, digest: &mut u64| {
            let members = block * BLOCK..rows.len().min((block + 1) * BLOCK);
            let new = digest_of((rows, outfits), members, clips, &mut self.words).max(UNKNOWN + 1);
            changed[block] = core::mem::replace(digest, new) != new;
            changed[block]
        };
        for (block, digest) in self.blocks.iter_mut().enumerate().step_by(step) {
            is_restless &= look_at(block, digest);
        }
        let others = (self.blocks.iter_mut().enumerate()).filter(|it| it.0 % step != 0);
        // Hashing bullets, which all move in every frame, would only add to the upload.
        if core::mem::replace(&mut self.was_restless, is_restless) && is_restless {
            others.for_each(|(_, digest)| *digest = UNKNOWN);
            return Changes::All;
        }
        others.for_each(|(block, digest)| _ = look_at(block, digest));
        Changes::Blocks(self.changed.clone())
    }
}

/// Covers all that is uploaded for each member.
fn digest_of(
    (rows, outfits): (&Rows, Option<&SwarmOutfits>),
    members: Range<usize>,
    clips: (&Bakery, Duration),
    words: &mut Vec<[u32; 4]>,
) -> u64 {
    let mut hasher = FixedHasher.build_hasher();
    hasher.write_u8(u8::from(rows.is_styled()) | u8::from(rows.is_played()) << 1);
    if let Places::Members(all, _) = rows.places {
        for it in &all[members.clone()] {
            hasher.write_u128(cast(it.translation.extend(it.scale.x).to_array()));
            hasher.write_u128(cast(it.rotation.to_array()));
            hasher.write_u64(cast([it.scale.y, it.scale.z]));
        }
    }
    if let Some(outfits) = outfits {
        members
            .clone()
            .for_each(|row| outfits.of(row).hash(&mut hasher));
    }
    for row in members.filter(|_| rows.is_styled() || rows.is_played()) {
        if rows.is_styled() {
            words.extend(rows.styling(row).values().map(cast::<_, [u32; 4]>));
        }
        if rows.is_played() {
            playbacks::write(rows.playback(row), clips, words);
        }
        words.drain(..).for_each(|it| hasher.write_u128(cast(it)));
    }
    hasher.finish()
}
