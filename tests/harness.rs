//! Runs the `millrace` binary as a user would, and compares text with what was recorded.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use similar::TextDiff;
use tempfile::TempDir;

/// The text of each file in a directory, by name.
pub(crate) type Files = BTreeMap<String, String>;

/// An empty directory to work in, which goes when the test ends.
pub(crate) struct Sandbox(TempDir);

/// What a command did.
#[derive(Debug, PartialEq)]
pub(crate) struct Outcome {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn files(&self, directory: &str) -> Files {
        files(&self.path(directory))
    }

    /// `millrace` with `arguments`, which are split at spaces, ready to start here.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        millrace(self.0.path(), arguments)
    }

    pub(crate) fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Runs git here, without the configuration of whoever runs the tests.
    pub(crate) fn git(&self, arguments: &str) -> Outcome {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]);
        git.args(arguments.split_whitespace()).current_dir(self.0.path());
        git.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        Outcome::of(git.env("GIT_CONFIG_NOSYSTEM", "1"))
    }
}

/// `millrace` with `arguments`, which are split at spaces, ready to start in `directory`.
pub(crate) fn millrace(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_millrace"));
    command.args(arguments.split_whitespace()).current_dir(directory);
    command.env("TZ", "UTC").stdin(Stdio::null());
    command
}

impl Outcome {
    /// Runs `command` to its end. A panic or a signal fails the test, whatever it expects.
    #[track_caller]
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        match output.status.code() {
            Some(status @ 0..=2) => Self { status, stdout, stderr },
            _ => panic!("{command:?} crashed with {}:\n{stderr}", output.status),
        }
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// The standard error of a command that must have ended with `status`.
    #[track_caller]
    pub(crate) fn failure(self, status: i32) -> String {
        assert_eq!(self.status, status, "{}", self.stderr);
        self.stderr
    }
}

/// A path in the repository.
pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files directly in `directory`; none if it is missing.
pub(crate) fn files(directory: &Path) -> Files {
    let file = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
    };
    fs::read_dir(directory).into_iter().flatten().map(|entry| file(entry.unwrap())).collect()
}

/// The number in the environment variable `name`, if it is set.
pub(crate) fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// True if tests are to record what they see, and not compare it.
pub(crate) fn is_recording() -> bool {
    env::var_os("RECORD").is_some_and(|value| value == "1")
}

/// Checks that the file at `path` holds `actual`, or records it there.
#[track_caller]
pub(crate) fn assert_recorded(path: &Path, actual: &str) {
    let recorded = fs::read_to_string(path).ok().map(|text| text.replace("\r\n", "\n"));
    if recorded.as_deref() == Some(actual) {
        return;
    }
    if is_recording() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        return fs::write(path, actual).unwrap();
    }
    let recorded = recorded.unwrap_or_default();
    let diff = TextDiff::from_lines(recorded.as_str(), actual);
    panic!(
        "{} differs; if the change is right, run the test with RECORD=1\n{}",
        path.display(),
        diff.unified_diff().header("recorded", "actual")
    );
}
