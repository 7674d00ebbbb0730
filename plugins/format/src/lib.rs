//! The text that prefab files and saved games have in common.
//!
//! It has one reader and one writer of reflected values. Both follow the same description of each
//! type, its `Shape`, so the writer refuses exactly what the reader could not make again. The
//! outline of each kind of file belongs to the crate that loads it.
//!
//! `ron` and serde do the opaque values. Bevy's reflection serializers cannot do the rest: they
//! write every field, where a save states only those that differ, and they lose the place of an
//! error.

#![expect(missing_docs, reason = "only the two errors are public API")]

extern crate alloc;

mod compat;
mod component_names;
mod dependencies;
mod derived;
mod error;
mod file;
mod gltf_names;
mod limits;
mod meshes;
mod patch;
mod paths;
mod reader;
mod shape;
mod spelling;
mod statement;
mod syntax;
mod writer;

pub use error::{LoadError, SaveError};

/// What the other `bevy_lineage` crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        compat::{
            DERIVED_BESIDE, DERIVED_COMPONENTS, DERIVED_FIELDS, UNWRITABLE, USUAL_MATERIALS,
            VECTOR_MODULE,
        },
        dependencies::{Dependencies, Handles, InlineKey},
        derived::{Origin, is_always_derived, is_required_only_by_bevy, origin_of_component},
        error::{Fault, Refusal, suggest},
        file::{decode_text, replace_file, wait_for},
        limits::{Limits, VALUE_DEPTH},
        patch::{Links, Patch},
        paths::{
            FIRST_SCENE, PartPath, PrefabName, SCENE, Step, check_prefab_name, is_prefab_file,
            names_file, quote, quote_prefab_path, split_prefab_path, write_path,
        },
        reader::{Components, Reader},
        statement::{Amendment, ComponentType, Link, Statement},
        syntax::{Raw, Source, Token, check_version, entries, items},
        writer::{NoEntities, References, Tables, Writable, Writer, field_at},
    };
}
