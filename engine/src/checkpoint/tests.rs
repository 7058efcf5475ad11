//! The store alone: what survives a crash at each point, and that no damage goes unseen.

use std::fs;
use std::path::{Path, PathBuf};

use millrace_runtime::{Extent, SavedState};
use tempfile::TempDir;

use super::{Store, StoreError};

fn piece(byte: u8, len: usize) -> SavedState {
    SavedState { query: "Q".into(), step: "step".into(), records: vec![byte; len], growth: 0 }
}

fn opened(directory: &Path) -> Store {
    let mut store = Store::open(directory).unwrap();
    store.recover(None).unwrap();
    store
}

fn stage(store: &mut Store, byte: u8, len: usize) {
    store.stage(store.next_extent(), &[byte], vec![piece(byte, len)]).unwrap();
}

fn save(store: &mut Store, byte: u8, len: usize) {
    stage(store, byte, len);
    store.commit().unwrap();
}

/// The first byte of each piece that a restart gets.
fn restored(directory: &Path, committed: Option<u64>) -> Result<Vec<u8>, StoreError> {
    let mut bytes = Vec::new();
    if let Some(checkpoint) = Store::open(directory)?.recover(committed)? {
        checkpoint.read(|piece| bytes.push(piece.records[0]))?;
        assert_eq!(checkpoint.metadata().last(), bytes.last());
    }
    Ok(bytes)
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.join("checkpoints").read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// A full checkpoint and two deltas.
fn chain() -> TempDir {
    let directory = TempDir::new().unwrap();
    let mut store = opened(directory.path());
    [(1, 200), (2, 3), (3, 3)].into_iter().for_each(|(byte, len)| save(&mut store, byte, len));
    directory
}

#[test]
fn a_state_that_only_grows_is_not_written_again() {
    let directory = TempDir::new().unwrap();
    let mut store = opened(directory.path());
    save(&mut store, 0, 1000);
    for growth in [5000, 5000, 5000, -14_000] {
        assert_eq!(store.next_extent(), Extent::Changes);
        store.stage(Extent::Changes, &[], vec![SavedState { growth, ..piece(0, 5000) }]).unwrap();
        store.commit().unwrap();
    }
    assert_eq!(store.next_extent(), Extent::All);
}

#[test]
fn deltas_give_way_to_a_full_checkpoint_when_they_outgrow_it() {
    let directory = TempDir::new().unwrap();
    let mut store = opened(directory.path());
    let counts = [10_000, 4000, 4000, 4000, 10_000, 10].map(|len| {
        save(&mut store, 0, len);
        files(directory.path()).len()
    });
    assert_eq!(counts, [1, 2, 3, 4, 1, 2]);
}

#[test]
fn a_restart_gets_the_chain_in_order_and_begins_a_new_one() {
    let directory = chain();
    assert_eq!(restored(directory.path(), None).unwrap(), [1, 2, 3]);
    assert_eq!(opened(directory.path()).next_extent(), Extent::All);
}

#[test]
fn a_staged_checkpoint_counts_only_if_the_output_committed_it() {
    for (committed, expected) in [(None, &[1, 2, 3][..]), (Some(3), &[1, 2, 3]), (Some(4), &[4])] {
        let directory = chain();
        stage(&mut opened(directory.path()), 4, 10);
        assert_eq!(restored(directory.path(), committed).unwrap(), expected);
        assert_eq!(files(directory.path()).len(), expected.len());
        assert_eq!(restored(directory.path(), None).unwrap(), expected);
    }
}

#[test]
fn a_directory_that_is_behind_the_output_is_refused() {
    let (directory, empty) = (chain(), TempDir::new().unwrap());
    for directory in [directory.path(), empty.path()] {
        let error = restored(directory, Some(4)).unwrap_err();
        assert!(matches!(error, StoreError::Behind { committed: 4, .. }), "{error}");
    }
}

#[test]
fn any_change_to_any_file_is_found_and_named() {
    let directory = chain();
    let paths = files(directory.path());
    for path in &paths {
        let sound = fs::read(path).unwrap();
        let flipped = (0..sound.len()).map(|at| {
            let mut bytes = sound.clone();
            bytes[at] ^= 1 << (at % 8);
            bytes
        });
        let cut = (0..sound.len()).map(|len| sound[..len].to_vec());
        let others = paths.iter().filter(|other| *other != path);
        let swapped: Vec<_> = others.map(|other| fs::read(other).unwrap()).collect();
        for bytes in flipped.chain(cut).chain(swapped).chain([[&sound[..], b"\n"].concat()]) {
            fs::write(path, bytes).unwrap();
            match Store::open(directory.path()).unwrap().recover(None) {
                Err(StoreError::Damaged { path: named, .. }) => assert_eq!(named, *path),
                other => panic!("{:?}", other.map(|found| found.map(|it| it.id()))),
            }
        }
        fs::write(path, sound).unwrap();
    }
    assert_eq!(restored(directory.path(), None).unwrap(), [1, 2, 3]);
}

#[test]
fn a_later_format_is_told_from_damage() {
    let directory = chain();
    let header = 2_u64.to_le_bytes();
    let checksum = xxhash_rust::xxh3::xxh3_64_with_seed(&header, 0).to_le_bytes();
    let bytes = [*b"millrace", 8_u64.to_le_bytes(), header, checksum];
    fs::write(&files(directory.path())[2], bytes.as_flattened()).unwrap();
    let error = restored(directory.path(), None).unwrap_err();
    assert!(matches!(error, StoreError::TooNew { version: 2, .. }), "{error}");
}
