//! A second store within a data directory, for the state that a rebuild computes.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Store, StoreError};

/// A directory that starts empty, and goes when this is dropped.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    /// Removes whatever a crash has left there.
    pub(super) fn new(data_directory: &Path) -> Result<Self, StoreError> {
        let path = data_directory.join("rebuild");
        if path.exists() {
            fs::remove_dir_all(&path).map_err(StoreError::io("remove", &path))?;
        }
        Ok(Self(path))
    }

    pub(crate) fn open(&self) -> Result<Store, StoreError> {
        Store::open(&self.0)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}
