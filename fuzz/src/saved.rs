//! Checkpoints and the log, from the frozen data directories of the tests.
//!
//! Changing bytes at random would only ever meet a checksum. So an input is the number of a block
//! and new contents for it, and the file is sealed again around those. With the number [`RAW`], the
//! input replaces a whole file, which tests the framing itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use millrace_connectors::{FileFormat, Topics};
use millrace_engine::live::{Config, Engine};
use millrace_engine::{
    Binding, Checkpointing, Emit, Guarantee, Inputs, Job, Outputs, RunError, RunOptions, Store,
    Supervision, run_supervised,
};
use millrace_plans::directory;
use tempfile::TempDir;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{files_in, repository};

pub(crate) static RUN: LazyLock<Frozen> = LazyLock::new(|| Frozen::new("frozen-v1"));
pub(crate) static LIVE: LazyLock<Frozen> = LazyLock::new(|| Frozen::new("frozen-live-v1"));

const RAW: u8 = 0xff;
const MAGIC_BYTES: usize = 8;

/// Resumes a run from its checkpoint, and takes it to the end of its input.
pub(crate) fn resume(input: &[u8]) {
    static JOB: LazyLock<Job> = LazyLock::new(|| {
        let application = directory::read(&RUN.root.join("plans")).unwrap();
        Job::new(&application, &[], &Topics::default()).unwrap()
    });
    let run = |root: &Path| -> Result<_, RunError> {
        let inputs = Inputs::rows(&JOB, &[Binding::Path(RUN.root.join("in"))])?;
        let outputs =
            Outputs::files(&JOB, &root.join("out"), FileFormat::JsonLines, Emit::EveryChange)?;
        let (store, interval) = (Store::open(&root.join("data"))?, Duration::from_secs(3600));
        let checkpoints = Some(Checkpointing {
            store,
            interval,
            guarantee: Guarantee::ExactlyOnce,
            consent: Default::default(),
        });
        let supervision = Supervision { checkpoints, ..Supervision::default() };
        run_supervised(&JOB, inputs, outputs, RunOptions::default(), supervision, &mut ())
    };
    RUN.try_out(input, |root| run(root).map(drop).map_err(|error| error.to_string()));
}

/// Opens a server's directory, which replays its journal, and reads every topic.
pub(crate) fn reopen(input: &[u8]) {
    let open = |root: &Path| {
        let engine = Engine::open(Config::new(root))?;
        engine
            .topics()
            .iter()
            .try_for_each(|topic| engine.read_envelopes(&topic.name, &mut |_| true))?;
        engine.close()
    };
    LIVE.try_out(input, |root| open(root).map_err(|error| error.to_string()));
}

pub(crate) struct Frozen {
    root: PathBuf,
    /// Each file's path within `root`, and its bytes.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// Those of `files` that have checksums, with the contents of their blocks.
    sealed: Vec<(usize, Vec<Vec<u8>>)>,
}

impl Frozen {
    fn new(name: &str) -> Self {
        let root = repository("tests/checkpoints").join(name);
        let read =
            |path: PathBuf| (path.strip_prefix(&root).unwrap().into(), fs::read(&path).unwrap());
        let files: Vec<(PathBuf, Vec<u8>)> = files_in(&root).into_iter().map(read).collect();
        let mut sealed = Vec::new();
        for (index, (path, bytes)) in files.iter().enumerate() {
            let Some(layout) = Layout::of(path) else { continue };
            let blocks = layout.open(bytes);
            assert_eq!(
                layout.seal(bytes, &blocks),
                *bytes,
                "{} has another layout",
                path.display()
            );
            sealed.push((index, blocks));
        }
        Self { root, files, sealed }
    }

    pub(crate) fn seeds(&self) -> Vec<Vec<u8>> {
        let mut seeds = Vec::new();
        for (file, (index, blocks)) in (0..).zip(&self.sealed) {
            seeds.extend(
                (0..RAW).zip(blocks).map(|(block, bytes)| [&[file, block], &bytes[..]].concat()),
            );
            seeds.push([&[file, RAW], &self.files[*index].1[..]].concat());
        }
        seeds
    }

    /// Has `open` try a copy of the directory that `input` has changed.
    fn try_out(&self, input: &[u8], open: impl FnOnce(&Path) -> Result<(), String>) {
        let [file, block, contents @ ..] = input else { return };
        let (changed, blocks) = &self.sealed[usize::from(*file) % self.sealed.len()];
        let (path, original) = &self.files[*changed];
        let (mut bytes, mut blocks) = (contents.to_vec(), blocks.clone());
        if *block != RAW {
            let index = usize::from(*block) % (blocks.len() + 1);
            blocks.splice(index..blocks.len().min(index + 1), [bytes]);
            bytes = Layout::of(path).unwrap().seal(original, &blocks);
        }
        let copy = TempDir::new().unwrap();
        for (index, (path, frozen)) in self.files.iter().enumerate() {
            let path = copy.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, if index == *changed { &bytes } else { frozen }).unwrap();
        }
        let outcome = open(copy.path());
        // If the frozen directory itself were refused, no input would get far.
        assert!(outcome.is_ok() || bytes != *original, "{outcome:?}");
    }
}

#[derive(Clone, Copy)]
enum Layout {
    /// Each block is a length, its bytes, and a checksum that is seeded with the one before.
    Checkpoint,
    /// Each is a length, a checksum, a checksum of those two and of its place, and its bytes.
    Log { base: u64 },
}

impl Layout {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "checkpoint" => Some(Self::Checkpoint),
            "log" => Some(Self::Log { base: path.file_stem()?.to_str()?.parse().ok()? }),
            _ => None,
        }
    }

    fn open(self, file: &[u8]) -> Vec<Vec<u8>> {
        let (before, after) = if let Self::Checkpoint = self { (8, 8) } else { (24, 0) };
        let (mut rest, mut blocks) = (&file[MAGIC_BYTES..], Vec::new());
        while let Some(length) = rest.first_chunk() {
            let end = before + u64::from_le_bytes(*length) as usize;
            blocks.push(rest[before..end].to_vec());
            rest = &rest[end + after..];
        }
        blocks
    }

    /// A file that starts as `original` does, and has these blocks.
    fn seal(self, original: &[u8], blocks: &[Vec<u8>]) -> Vec<u8> {
        let (mut file, mut checksum) = (original[..MAGIC_BYTES].to_vec(), 0);
        for block in blocks {
            let start = file.len();
            file.extend((block.len() as u64).to_le_bytes());
            match self {
                Self::Checkpoint => {
                    checksum = xxh3_64_with_seed(block, checksum);
                    file.extend(block.iter().copied().chain(checksum.to_le_bytes()));
                }
                Self::Log { base } => {
                    file.extend(xxh3_64(block).to_le_bytes());
                    let place = base + (start - MAGIC_BYTES) as u64;
                    file.extend(xxh3_64_with_seed(&file[start..], place).to_le_bytes());
                    file.extend(block);
                }
            }
        }
        file
    }
}
