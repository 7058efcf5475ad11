//! Runs SQL inside a program of your own: `cargo run --example embed`.

use std::error::Error;
use std::io::{self, Write};
use std::thread;

use millrace::{Application, Event};

const SQL: &str = "
    CREATE STREAM orders (item STRING, amount DECIMAL(9, 2));
    CREATE TABLE totals AS SELECT item, SUM(amount) AS total FROM orders GROUP BY item;";

fn main() -> Result<(), Box<dyn Error>> {
    report(&mut io::stdout())
}

pub(crate) fn report(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let application = Application::compile(SQL)?;

    // Any reader will do. With a pipe, each row is answered as it is written.
    let (orders, mut feed) = io::pipe()?;
    let events = application.run().input("orders", orders).start();
    let feeder = thread::spawn(move || {
        for (item, amount) in [("tea", "4.50"), ("jam", "3.20"), ("tea", "free"), ("tea", "1.25")] {
            writeln!(feed, r#"{{"item": "{item}", "amount": "{amount}"}}"#)?;
        }
        io::Result::Ok(())
    });

    for event in events {
        match event? {
            Event::Row { sink, json, .. } => writeln!(out, "{sink} {json}")?,
            Event::Rejected { message, .. } | Event::Warning { message, .. } => {
                writeln!(out, "warning: {message}")?;
            }
            _ => {}
        }
    }
    Ok(feeder.join().expect("the feeder does not panic")?)
}
