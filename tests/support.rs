//! Running the binary, and choosing the GPU.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// The number of emulated GPUs that stand in for a real one.
pub fn emulated_gpus() -> usize {
    if std::env::var_os("BASALT_TEST_GPU").is_some_and(|choice| choice == "real") {
        return 0;
    }
    if !cfg!(feature = "emulator") {
        panic!("this test needs a GPU: pass `--features emulator`, or set BASALT_TEST_GPU=real");
    }
    1
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The files in a folder that have an extension, sorted. There must be some.
pub fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|its| its == extension)).collect();
    assert!(!files.is_empty(), "{} has no .{extension} files", folder.display());
    files.sort();
    files
}

/// A temporary folder in which the binary runs.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// The binary with all its streams piped, and no GPU whatever the machine has.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.command_with_real_gpus(args);
        command.env("CUDA_VISIBLE_DEVICES", "");
        command
    }

    fn command_with_real_gpus(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_basalt"));
        command.args(args).current_dir(self.0.path());
        command.env_remove("BASALT_EMULATED_GPUS").env("XDG_STATE_HOME", self.path("state"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.pipe(args, "")
    }

    pub fn pipe(&self, args: &[&str], input: &str) -> Run {
        Run::of(self.command(args), input)
    }

    pub fn run_with_gpu(&self, args: &[&str]) -> Run {
        Run::of(self.command_with_gpu(args), "")
    }

    pub fn command_with_gpu(&self, args: &[&str]) -> Command {
        let mut command = self.command_with_real_gpus(args);
        if let count @ 1.. = emulated_gpus() {
            command.env("BASALT_EMULATED_GPUS", count.to_string());
        }
        command
    }

    /// The result of SQL in the database `db`, as CSV.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.run(&["db", "--format", "csv", "-c", sql]).succeeds().stdout
    }

    /// The queries of a benchmark's `--report report.json`.
    pub fn reported_queries(&self) -> Vec<serde_json::Value> {
        let report: serde_json::Value =
            serde_json::from_slice(&fs::read(self.path("report.json")).unwrap()).unwrap();
        report["queries"].as_array().unwrap().clone()
    }
}

pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(mut command: Command, input: &str) -> Run {
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // A run that stops at an error does not read the rest.
            scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let run =
            Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) };
        assert!(!run.stderr.contains("panicked") && !run.stderr.contains("internal error"), "{}", run.stderr);
        run
    }

    #[track_caller]
    pub fn exits_with(self, status: i32) -> Run {
        assert_eq!(self.status, Some(status), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Run {
        self.exits_with(0)
    }

    #[track_caller]
    pub fn fails(self) -> Run {
        self.exits_with(1)
    }

    /// Checks standard error.
    #[track_caller]
    pub fn says(self, text: &str) -> Run {
        assert!(self.stderr.contains(text), "expected {text:?} in:\n{}", self.stderr);
        self
    }

    /// Checks the whole of standard output.
    #[track_caller]
    pub fn prints(self, text: &str) -> Run {
        assert_eq!(self.stdout, text, "stderr:\n{}", self.stderr);
        self
    }
}
