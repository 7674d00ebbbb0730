//! Replacing a file without ever leaving half of one.

use std::{
    fs,
    io::{self, Write as _},
    path::Path,
};

/// Writes beside the file, and then takes its place in one step.
pub(crate) fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    // A link stays one, and its target is replaced.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let old = fs::metadata(&path).map(|old| old.permissions()).ok();
    if old.as_ref().is_some_and(fs::Permissions::readonly) {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "the file is read-only",
        ));
    }
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let write = || {
        let mut file = fs::File::create(&draft)?;
        file.write_all(text.as_bytes())?;
        old.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&draft))
}
