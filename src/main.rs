//! The `millrace` command. Each subcommand has a module, and is a thin shell over the libraries.

mod bench;
mod cluster;
mod compile;
mod describe;
mod diff;
mod error;
mod explain;
mod infer;
mod init;
#[cfg(feature = "kafka")]
mod kafka;
mod load;
mod messages;
mod run;
#[cfg(feature = "server")]
mod serve;
#[cfg(feature = "server")]
mod shell;
mod table;
mod test;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::error::Error;
use crate::messages::Messages;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Expressions are trees, and every pass recurses through them. Only the part in use is resident.
const STACK_BYTES: usize = 256 << 20;

/// Streaming SQL that is reviewed, tested and shipped like code
#[derive(Parser)]
#[command(name = "millrace", version, after_help = EXAMPLE)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// How to print errors, warnings and notes on standard error
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "human",
        display_order = 100
    )]
    message_format: Messages,
}

const EXAMPLE: &str = "Example:
  millrace compile app.sql --out plans
  millrace run plans --input orders=orders.jsonl

Exit status: 0 on success, 1 for bad input or stale plans, 2 for a wrong command line.";

#[derive(Subcommand)]
enum Command {
    Init(init::Arguments),
    Infer(infer::Arguments),
    Compile(compile::Arguments),
    Test(test::Arguments),
    Run(run::Arguments),
    #[cfg(feature = "server")]
    Serve(serve::Arguments),
    #[cfg(feature = "server")]
    Shell(shell::Arguments),
    Diff(diff::Arguments),
    Bench(bench::Arguments),
    Explain(explain::Arguments),
    Describe(describe::Arguments),
    /// Print the JSON Schema of plan files
    #[command(after_help = "Example:\n  millrace plan-schema > plan.schema.json")]
    PlanSchema,
    /// Print a script that completes millrace's commands in a shell
    #[command(after_help = "Example:\n  source <(millrace completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let CommandLine { command, message_format: messages } = CommandLine::parse();
    let outcome = stacker::grow(STACK_BYTES, || match command {
        Command::Init(arguments) => init::run(arguments),
        Command::Infer(arguments) => infer::run(arguments, messages),
        Command::Compile(arguments) => compile::run(arguments, messages),
        Command::Test(arguments) => test::run(arguments, messages),
        Command::Run(arguments) => run::run(arguments, messages),
        #[cfg(feature = "server")]
        Command::Serve(arguments) => serve::run(arguments, messages),
        #[cfg(feature = "server")]
        Command::Shell(arguments) => shell::run(arguments, messages),
        Command::Diff(arguments) => diff::run(arguments, messages),
        Command::Bench(arguments) => bench::run(arguments, messages),
        Command::Explain(arguments) => explain::run(arguments, messages),
        Command::Describe(arguments) => describe::run(arguments, messages),
        Command::PlanSchema => print(millrace_plans::directory::JSON_SCHEMA),
        Command::Completions { shell } => completions(shell),
    });
    outcome.map_or_else(|error| error.report(messages), |()| ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<(), Error> {
    // The generator panics when it cannot write, so it never sees the pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "millrace", &mut script);
    print(script)
}

/// Writes to standard output. Unlike `print!`, it does not panic when the reader has gone.
fn print(text: impl AsRef<[u8]>) -> Result<(), Error> {
    let mut output = io::stdout().lock();
    output.write_all(text.as_ref()).and_then(|()| output.flush()).map_err(Error::stdout)
}

#[test]
fn every_command_has_an_example() {
    CommandLine::command().debug_assert();
    for command in CommandLine::command().get_subcommands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains(&format!("millrace {}", command.get_name())), "{command}");
    }
}

/// Many need a broker, other hosts or files of the reader's, so they cannot simply be run.
#[cfg(all(feature = "kafka", feature = "server"))]
#[test]
fn the_command_lines_of_the_manual_and_the_help_parse() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = paths.chain([root.join("README.md")]).flat_map(std::fs::read_to_string);
    let blocks = |page: String| {
        let opened = page.split("```sh\n").skip(1);
        Vec::from_iter(opened.map(|block| block.split("```").next().unwrap().replace("\\\n", "")))
    };
    let command = CommandLine::command();
    let helps = command.get_subcommands().filter_map(|it| Some(it.get_after_help()?.to_string()));
    let text = pages.flat_map(blocks).chain(helps).collect::<Vec<_>>().join("\n");
    let mut count = 0;
    for line in text.lines() {
        let words = line.split_whitespace().skip_while(|word| *word != "millrace");
        let words: Vec<_> =
            words.take_while(|it| !it.starts_with(['#', '&', '<', '>', '|'])).collect();
        if words.len() > 1 {
            let refusal = CommandLine::try_parse_from(words).err();
            assert!(refusal.is_none(), "{line}\n{}", refusal.unwrap());
            count += 1;
        }
    }
    assert!(count > 40, "only {count} commands were found");
}
