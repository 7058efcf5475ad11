//! What it costs to pass a batch to another process, beside abomonation.
//!
//! abomonation copies memory as it is and checks nothing, so it marks the limit for a codec. Each
//! side starts from its own layout and ends in the buffer that is sent: columns for our frames,
//! and a vector of tuples for abomonation. Prints a line of JSON for each case.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abomonation::Abomonation;
use arrow_array::{ArrayRef, Int64Array, StringViewArray};
use millrace_columns::Batch;
use millrace_runtime::{from_frame, to_frame};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A figure is the best of so many rounds of this length.
const ROUNDS: usize = 10;
const ROUND: Duration = Duration::from_millis(25);

fn main() {
    let mut random = fastrand::Rng::with_seed(1);
    for rows in [64, 4096] {
        // A row also has its event time and its position.
        let mut three_numbers = |row| (row as i64, row, [(); 3].map(|()| random.i64(..)));
        let numbers: Vec<(i64, u64, [i64; 3])> = (0..rows).map(&mut three_numbers).collect();
        let mut text = |len| (0..random.usize(len)).map(|_| random.lowercase()).collect();
        let mut three_texts = |_| [text(5..13), text(48..72), text(54..82)];
        let texts: Vec<[String; 3]> = (0..rows).map(&mut three_texts).collect();

        let times: Vec<i64> = numbers.iter().map(|row| row.0).collect();
        let number_columns = [0, 1, 2].map(|column| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(numbers.iter().map(|row| row.2[column])))
        });
        let text_columns = [0, 1, 2].map(|column| -> ArrayRef {
            Arc::new(StringViewArray::from_iter_values(texts.iter().map(|row| &row[column])))
        });
        compare("3 numbers", &Batch::new(number_columns.to_vec(), times.clone()), &numbers);
        let both = Batch::new([number_columns, text_columns].concat(), times);
        compare(
            "3 numbers and 3 strings",
            &both,
            &numbers.into_iter().zip(texts).collect::<Vec<_>>(),
        );
    }
}

fn compare<Rows: Abomonation + PartialEq>(shape: &str, batch: &Batch, rows: &Rows) {
    let len = batch.len() as f64;
    let figures = |encode: f64, decode: f64, bytes: usize| {
        let (encode, decode, bytes) = (encode / len, decode / len, bytes as f64 / len);
        format!(r#"{{"encode_ns":{encode:.3},"decode_ns":{decode:.3},"bytes":{bytes:.1}}}"#)
    };
    let mut sent = Vec::new();

    let encode = nanoseconds(|| {
        sent.clear();
        sent.extend_from_slice(&to_frame(black_box(batch).clone()));
    });
    let decode = nanoseconds(|| drop(black_box(from_frame(black_box(&sent)))));
    let got = from_frame(&sent).unwrap();
    assert!(got.columns == batch.columns && got.timestamps == batch.timestamps);
    let frames = figures(encode, decode, sent.len());

    let encode = nanoseconds(|| {
        sent.clear();
        // SAFETY: the rows have no padding, whose bytes would be read while undefined.
        unsafe { abomonation::encode(black_box(rows), &mut sent) }.unwrap();
    });
    let decode = nanoseconds(|| _ = black_box(exhume::<Rows>(black_box(&mut sent))));
    assert!(exhume::<Rows>(&mut sent) == rows);
    let abomonation = figures(encode, decode, sent.len());

    println!(r#"{{"shape":"{shape}","rows":{len},"frames":{frames},"abomonation":{abomonation}}}"#);
}

/// The rows that `compare` has encoded in `bytes`.
fn exhume<Rows: Abomonation>(bytes: &mut [u8]) -> &Rows {
    assert!(bytes.as_ptr().cast::<Rows>().is_aligned());
    // SAFETY: `encode` wrote these bytes for this type, and they are aligned for it.
    unsafe { abomonation::decode(bytes) }.expect("the bytes are whole").0
}

/// The time that one call of `work` takes.
fn nanoseconds(mut work: impl FnMut()) -> f64 {
    let mut time = |calls: u32| {
        let started = Instant::now();
        (0..calls).for_each(|_| work());
        started.elapsed()
    };
    let mut calls = 1;
    while calls < 1 << 30 && time(calls) < ROUND {
        calls *= 2;
    }
    let best = (0..ROUNDS).map(|_| time(calls)).min().expect("there is a round");
    best.as_nanos() as f64 / f64::from(calls)
}
