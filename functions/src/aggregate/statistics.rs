//! Variance, standard deviation and correlation.
//!
//! The order of the arithmetic is ksqlDB's, so that the results agree to the last digit.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use millrace_columns::stored::{self, Checked};

use super::fold::Fold;
use super::sum::{Total, doubles};
use super::{Built, Request};

/// A measure of spread, from the sum of squared deviations and the number of values.
pub(super) fn spread(measure: fn(f64, f64) -> f64, request: &Request) -> Built {
    Spread(measure).build(request)
}

pub(super) fn correlation(request: &Request) -> Built {
    Correlation.build(request)
}

fn values(column: &ArrayRef) -> &[f64] {
    column.as_primitive::<Float64Type>().values()
}

fn load_doubles<const N: usize>(bytes: &mut &[u8]) -> Checked<[f64; N]> {
    Ok(stored::ints(bytes)?.map(|bits| f64::from_bits(bits as u64)))
}

/// Uses the updates of Youngs and Cramer, which do not subtract two large sums of squares.
struct Spread(fn(f64, f64) -> f64);

#[derive(Default)]
struct Moments {
    count: f64,
    sum: f64,
    squared_deviations: f64,
}

impl Moments {
    /// The share of `value` in the squared deviations of `count` values, itself among them.
    fn share(&self, value: f64, count: f64) -> f64 {
        let delta = value * (self.count + 1.0) - (self.sum + value);
        if count > 1.0 { delta * delta / (count * (count - 1.0)) } else { 0.0 }
    }
}

impl Fold for Spread {
    type State = Moments;
    type Input<'a> = &'a [f64];
    type Output = Vec<f64>;

    fn input<'a>(&self, args: &'a [ArrayRef], _: &[u64]) -> &'a [f64] {
        values(&args[0])
    }

    fn add(&self, moments: &mut Moments, values: &&[f64], row: usize) {
        moments.squared_deviations += moments.share(values[row], moments.count + 1.0);
        moments.count += 1.0;
        moments.sum += values[row];
    }

    fn remove(&self, moments: &mut Moments, values: &&[f64], row: usize) {
        moments.squared_deviations -= moments.share(values[row], moments.count);
        moments.count -= 1.0;
        moments.sum -= values[row];
    }

    fn merge(&self, into: &mut Moments, from: Moments) {
        into.squared_deviations += from.squared_deviations;
        if into.count > 0.0 && from.count > 0.0 {
            let gap = into.sum / into.count - from.sum / from.count;
            into.squared_deviations +=
                gap * gap * into.count * from.count / (into.count + from.count);
        }
        into.count += from.count;
        into.sum += from.sum;
    }

    fn emit(&self, moments: &Moments, values: i64, output: &mut Vec<f64>) {
        // Removals can leave a rounding error below zero, which has no square root.
        let deviations = moments.squared_deviations;
        let is_zero = values < 2 || deviations < 0.0;
        output.push(if is_zero { 0.0 } else { self.0(deviations, moments.count) });
    }

    fn finish(&self, output: Vec<f64>) -> Result<ArrayRef, String> {
        doubles(output)
    }

    fn save(&self, moments: &Moments, out: &mut Vec<u8>) {
        [moments.count, moments.sum, moments.squared_deviations].iter().for_each(|n| n.save(out));
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<Moments> {
        let [count, sum, squared_deviations] = load_doubles(bytes)?;
        Ok(Moments { count, sum, squared_deviations })
    }
}

struct Correlation;

/// The sums of x, y, x², y² and xy.
type Sums = [f64; 5];

fn terms(x: f64, y: f64) -> Sums {
    [x, y, x * x, y * y, x * y]
}

impl Fold for Correlation {
    type State = Sums;
    type Input<'a> = (&'a [f64], &'a [f64]);
    type Output = Vec<f64>;

    const VALUE_ARGS: usize = 2;

    fn input<'a>(&self, args: &'a [ArrayRef], _: &[u64]) -> Self::Input<'a> {
        (values(&args[0]), values(&args[1]))
    }

    fn add(&self, sums: &mut Sums, (x, y): &Self::Input<'_>, row: usize) {
        self.merge(sums, terms(x[row], y[row]));
    }

    fn remove(&self, sums: &mut Sums, (x, y): &Self::Input<'_>, row: usize) {
        self.merge(sums, terms(x[row], y[row]).map(|term| -term));
    }

    fn merge(&self, into: &mut Sums, from: Sums) {
        into.iter_mut().zip(from).for_each(|(sum, term)| *sum += term);
    }

    fn emit(&self, &[x, y, xx, yy, xy]: &Sums, values: i64, output: &mut Vec<f64>) {
        let count = values as f64;
        let spreads = (count * xx - x * x) * (count * yy - y * y);
        output.push(if values < 2 { f64::NAN } else { (count * xy - x * y) / spreads.sqrt() });
    }

    fn finish(&self, output: Vec<f64>) -> Result<ArrayRef, String> {
        doubles(output)
    }

    fn save(&self, sums: &Sums, out: &mut Vec<u8>) {
        sums.iter().for_each(|sum| sum.save(out));
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<Sums> {
        load_doubles(bytes)
    }
}
