//! Builds the C libraries in `tests/shims`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::skip;

/// The shared library made of `tests/shims/NAME.c`, linked with `libraries`. The test is skipped if
/// there is no C compiler, or a header is missing.
pub fn shim(name: &str, libraries: &[&str]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/shims/{name}.c"));
    let (folder, mut hasher) = (Path::new(env!("CARGO_TARGET_TMPDIR")), DefaultHasher::new());
    std::fs::read(&source).unwrap().hash(&mut hasher);
    let library = folder.join(format!("{name}-{:016x}.so", hasher.finish()));
    if !library.exists() {
        std::fs::create_dir_all(folder).unwrap();
        let unfinished = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
        let mut cc = Command::new("cc");
        cc.args(["-Wall", "-shared", "-fPIC", "-o"]).arg(&unfinished).arg(source).args(libraries);
        match cc.output() {
            Ok(output) if output.status.success() => unfinished.persist(&library).unwrap(),
            Ok(output) => skip(String::from_utf8_lossy(&output.stderr)),
            Err(error) => skip(format_args!("there is no C compiler: {error}")),
        }
    }
    library
}
