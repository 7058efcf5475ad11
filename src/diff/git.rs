//! Reads files as they were in a git revision.
//!
//! What the user typed reaches git only after `--end-of-options`, so it is never taken for one.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A revision of the repository that the working directory is in.
pub(super) struct Revision {
    name: String,
    /// The id of its tree.
    tree: String,
    /// The root of the working tree.
    root: PathBuf,
}

impl Revision {
    pub(super) fn find(name: &str) -> Result<Self, String> {
        let line =
            |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned();
        let root = line(git(&["rev-parse", "--show-toplevel"])?).into();
        let tree = git(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{tree}}")]);
        let tree = line(tree.map_err(|_| format!("git has no revision {name}"))?);
        Ok(Self { name: name.to_owned(), tree, root })
    }

    /// The path from the root that git means by `REVISION:path`.
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        let is_from_here = path == "." || path.starts_with("./") || path.starts_with("../");
        let mut resolved =
            if is_from_here { self.path_of(Path::new("."))? } else { PathBuf::new() };
        for component in Path::new(path).components() {
            match component {
                Component::Normal(name) => resolved.push(name),
                Component::CurDir => {}
                Component::ParentDir if resolved.pop() => {}
                _ => return Err(format!("{path} is outside the repository")),
            }
        }
        Ok(resolved)
    }

    /// The path from the root of a file on the disk.
    pub(super) fn path_of(&self, file: &Path) -> Result<PathBuf, String> {
        let both = file.canonicalize().ok().zip(self.root.canonicalize().ok());
        let path = both.and_then(|(file, root)| Some(file.strip_prefix(root).ok()?.to_owned()));
        path.ok_or_else(|| format!("{} is outside the repository", file.display()))
    }

    /// A directory with what `path` needs of the revision: the file itself or those directly in
    /// it, and if that is SQL, every script that it might run.
    pub(super) fn export(&self, path: &Path) -> Result<TempDir, String> {
        let listing = git(&["ls-tree", "-r", "-z", "--full-tree", &self.tree])?;
        let listing = String::from_utf8_lossy(&listing);
        let files: Vec<_> = listing.split('\0').filter_map(regular_file).collect();
        let is_named = |file: &Path| file == path || file.parent() == Some(path);
        if !files.iter().any(|(file, _)| is_named(file)) {
            return Err(format!("revision {} has no {}", self.name, path.display()));
        }
        let has_sql = files.iter().any(|(file, _)| *file == path || is_named(file) && is_sql(file));
        let cannot_copy = |error| format!("cannot copy revision {}: {error}", self.name);
        let copy = TempDir::new().map_err(cannot_copy)?;
        for (file, blob) in files.iter().filter(|(it, _)| is_named(it) || has_sql && is_sql(it)) {
            let (target, bytes) = (copy.path().join(file), git(&["cat-file", "blob", blob])?);
            let made = target.parent().map_or(Ok(()), fs::create_dir_all);
            made.and_then(|()| fs::write(&target, bytes)).map_err(cannot_copy)?;
        }
        Ok(copy)
    }
}

pub(super) fn is_sql(path: &Path) -> bool {
    let is_known =
        |it: &std::ffi::OsStr| it.eq_ignore_ascii_case("sql") || it.eq_ignore_ascii_case("ksql");
    path.extension().is_some_and(is_known)
}

/// The path and the object id in a line of `ls-tree`, unless it is a link or leaves its directory.
fn regular_file(line: &str) -> Option<(&Path, &str)> {
    let (about, path) = line.split_once('\t')?;
    let (mode, blob) = about.split_once(" blob ")?;
    let is_inside = Path::new(path).components().all(|it| matches!(it, Component::Normal(_)));
    (mode.starts_with("100") && is_inside).then_some((Path::new(path), blob))
}

fn git(arguments: &[&str]) -> Result<Vec<u8>, String> {
    let output = Command::new("git").args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("git cannot be run: {error}"))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(format!(
        "git says: {}",
        said.lines().next().unwrap_or_default().trim_start_matches("fatal: ")
    ))
}
