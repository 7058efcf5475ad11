//! `kill -9` at random moments. `KILLS` says how often, and `SEED` which.

use std::fs;
use std::io::Read;
use std::time::Duration;

use super::{RUN_SHOP, Running, assert_same_output, checkpoints, last_checkpoint, shop};
use crate::harness::{Sandbox, setting};

/// What a kill waits for.
#[derive(Clone, Copy)]
pub(super) enum Moment {
    /// Some checkpoints, and a part of the work towards the next.
    Working,
    /// Some checkpoints, and the file of the next.
    Checkpointing,
    /// The word that the run resumes, which comes before outputs are cut back and state is loaded.
    Restoring,
}

pub(super) const MOMENTS: [Moment; 3] = [Moment::Working, Moment::Checkpointing, Moment::Restoring];

#[test]
fn output_equals_that_of_an_undisturbed_run() {
    let (wanted, seed) = (setting("KILLS", 12), setting("SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let sandbox = shop(4000);
    sandbox.run(&format!("{RUN_SHOP} expected --dead-letter expected/dead")).success();
    let command = |workers: u64| {
        let options = "--data-dir data --checkpoint-interval 1ms --batch-size 20";
        format!("{RUN_SHOP} out --dead-letter out/dead {options} --workers {workers}")
    };

    let (mut kills, mut torn) = (0, 0);
    while kills < wanted {
        let mut run = Running::start(&sandbox, &command([1, 3][kills as usize % 2]));
        await_moment(&sandbox, &mut run, MOMENTS[kills as usize % 3], &mut random);
        run.0.kill().unwrap();
        let outcome = run.outcome();
        if outcome.status == -1 {
            kills += 1;
            torn += u64::from(is_checkpointing(&sandbox));
        } else {
            outcome.success();
            assert_same_output(&sandbox, "out", "expected");
            fs::remove_dir_all(sandbox.path("data")).unwrap();
        }
    }
    sandbox.run(&command(1)).success();
    assert_same_output(&sandbox, "out", "expected");
    println!("{kills} kills, of which {torn} left a checkpoint unfinished");
}

/// Returns early if the run ends.
pub(super) fn await_moment(
    sandbox: &Sandbox,
    run: &mut Running,
    moment: Moment,
    random: &mut fastrand::Rng,
) {
    let target = last_checkpoint(sandbox) + random.u64(1..6);
    let has_advanced = || last_checkpoint(sandbox) >= target;
    let delay = match moment {
        Moment::Working => {
            run.runs_until(has_advanced);
            random.u64(..20_000)
        }
        Moment::Checkpointing => {
            run.runs_until(|| has_advanced() && is_checkpointing(sandbox));
            0
        }
        Moment::Restoring => {
            _ = run.0.stderr.as_mut().unwrap().read(&mut [0]).unwrap();
            random.u64(..20_000)
        }
    };
    std::thread::sleep(Duration::from_micros(delay));
}

fn is_checkpointing(sandbox: &Sandbox) -> bool {
    checkpoints(sandbox).iter().any(|path| path.extension().is_some_and(|it| it == "staged"))
}
