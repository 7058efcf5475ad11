//! Nexmark's data: an online auction, as three streams of events and one table.
//!
//! A few people and one auction at a time are hot. Other references spread over the newest people
//! and auctions, and a few of them name one that appears later, or never.

use std::io::{self, Write};

use fastrand::Rng;

/// 23:45 UTC on 15 January 2025, so that a million events cross midnight.
const START_MS: u64 = 1_736_984_700_000;

/// Each round of events is one person, three auctions, and then bids.
const ROUND: u64 = 50;
const AUCTIONS_PER_ROUND: u64 = 3;

const FIRST_ID: u64 = 1000;
const ACTIVE_PEOPLE: u64 = 1000;
const OPEN_AUCTIONS: u64 = 100;
/// How far a reference may run ahead of the newest person or auction.
const ID_LEAD: u64 = 10;
/// The hot people and the hot auction move on after this many ids.
const HOT_STRIDE: u64 = 100;
const HOT_PERSON_SHARE: f64 = 0.75;
const HOT_AUCTION_SHARE: f64 = 0.5;

/// The mean size of each event's values, which `extra` pads it to.
const PERSON_BYTES: usize = 200;
const AUCTION_BYTES: usize = 500;
const BID_BYTES: usize = 100;

const SMALL_CHANNELS: usize = 10_000;
const SIDE_INPUT_ROWS: usize = 10_000;

const BIG_CHANNELS: [&str; 4] = ["Apple", "Baidu", "Facebook", "Google"];
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const CITIES: [&str; 10] = [
    "Tucson", "Fresno", "Oakland", "Nampa", "Eugene", "Salem", "Tacoma", "Spokane", "Yakima",
    "Laramie",
];
const GIVEN_NAMES: [&str; 11] =
    ["Ada", "Boris", "Chen", "Dara", "Elena", "Farid", "Greta", "Hugo", "Imani", "Jonas", "Keiko"];
const SURNAMES: [&str; 9] =
    ["Alvarez", "Brandt", "Costa", "Dubois", "Eriksen", "Fujita", "Gupta", "Haddad", "Ivanov"];

/// What decides every byte of a data set.
#[derive(clap::Args)]
pub(super) struct Shape {
    /// The number of people, auctions and bids, together
    #[arg(long, value_name = "N", default_value_t = 2_000_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=10_000_000_000))]
    pub(super) events: u64,
    /// Each seed gives other data
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The milliseconds of event time from one event to the next
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=10_000))]
    gap_ms: u64,
}

/// The names of the streams, and then of the table.
pub(super) const SOURCES: [&str; 4] = ["person", "auction", "bid", "side_input"];

/// Writes JSON Lines for each of [`SOURCES`]. No text that is drawn needs escaping.
pub(super) fn generate(shape: &Shape, files: &mut [impl Write; 4]) -> io::Result<()> {
    let [people, auctions, bids, side_input] = files;
    let mut dice = Dice(Rng::with_seed(shape.seed));
    let words = Words::new(&mut dice);
    // On average, an auction lasts until OPEN_AUCTIONS newer ones have started.
    let longest_auction_ms = 2 * shape.gap_ms * (OPEN_AUCTIONS * ROUND / AUCTIONS_PER_ROUND);
    let mut market = Market { dice, words: &words, people: 0, auctions: 0, longest_auction_ms };
    for event in 0..shape.events {
        let now = START_MS + event * shape.gap_ms;
        match event % ROUND {
            0 => market.person(now, people)?,
            1..=AUCTIONS_PER_ROUND => market.auction(now, auctions)?,
            _ => market.bid(now, bids)?,
        }
    }
    (0..SIDE_INPUT_ROWS)
        .try_for_each(|key| writeln!(side_input, r#"{{"key":{key},"value":"{key}"}}"#))
}

struct Dice(Rng);

impl Dice {
    /// A `usize` is drawn as a `u64`, so that a seed means the same on every machine.
    fn index(&mut self, limit: usize) -> usize {
        self.0.u64(..limit as u64) as usize
    }

    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.index(choices.len())]
    }

    fn cut<'a>(&mut self, pool: &'a str, len: usize) -> &'a str {
        &pool[self.index(pool.len() - len)..][..len]
    }

    fn text<'a>(&mut self, pool: &'a str, limit: usize) -> &'a str {
        let len = 3 + self.index(limit - 3);
        self.cut(pool, len).trim()
    }

    fn padding<'a>(&mut self, pool: &'a str, mean: usize) -> &'a str {
        let len = mean as f64 * (0.8 + 0.4 * self.0.f64());
        self.cut(pool, len.round() as usize)
    }

    fn price(&mut self) -> u64 {
        10f64.powf(2.0 + 6.0 * self.0.f64()).round() as u64
    }
}

/// The text that events take theirs from.
struct Words {
    letters: String,
    prose: String,
    /// The `channel` and `url` of a bid, as JSON.
    big_channels: Vec<String>,
    small_channels: Vec<String>,
}

impl Words {
    fn new(dice: &mut Dice) -> Self {
        let letters: String = (0..1 << 20).map(|_| char::from(dice.0.u8(b'a'..=b'z'))).collect();
        let prose = letters.chars().map(|it| if dice.index(13) == 0 { ' ' } else { it }).collect();
        let mut channel = |name: &str, share_with_id: f64| {
            let path = [(); 3].map(|()| dice.text(&letters, 5)).join("/");
            let mut url = format!("https://www.example.com/{path}/item.htm?query=1");
            if dice.0.f64() < share_with_id {
                url += &format!("&channel_id={}", dice.0.u32(..1 << 31));
            }
            format!(r#""channel":"{name}","url":"{url}""#)
        };
        let big_channels = BIG_CHANNELS.map(|name| channel(name, 0.0)).into();
        let small = (0..SMALL_CHANNELS).map(|number| channel(&format!("channel-{number}"), 0.9));
        let small_channels = small.collect();
        Self { letters, prose, big_channels, small_channels }
    }
}

struct Market<'a> {
    dice: Dice,
    words: &'a Words,
    /// How many there have been.
    people: u64,
    auctions: u64,
    longest_auction_ms: u64,
}

impl Market<'_> {
    fn person(&mut self, now: u64, out: &mut impl Write) -> io::Result<()> {
        let (dice, letters) = (&mut self.dice, &self.words.letters);
        let id = FIRST_ID + self.people;
        self.people += 1;
        let name = format!("{} {}", dice.pick(&GIVEN_NAMES), dice.pick(&SURNAMES));
        let email = format!("{}@{}.com", dice.text(letters, 7), dice.text(letters, 5));
        let card = [(); 4].map(|()| format!("{:04}", dice.index(10_000))).join(" ");
        let (city, state) = (dice.pick(&CITIES), dice.pick(&STATES));
        let used = 8 + name.len() + email.len() + card.len() + city.len() + state.len();
        let extra = dice.padding(letters, PERSON_BYTES - used);
        write!(out, r#"{{"id":{id},"name":"{name}","email_address":"{email}","#)?;
        write!(out, r#""credit_card":"{card}","city":"{city}","state":"{state}","#)?;
        writeln!(out, r#""date_time":{now},"extra":"{extra}"}}"#)
    }

    fn auction(&mut self, now: u64, out: &mut impl Write) -> io::Result<()> {
        let (id, seller) = (FIRST_ID + self.auctions, self.some_person(0));
        self.auctions += 1;
        let (dice, Words { letters, prose, .. }) = (&mut self.dice, self.words);
        let (name, description) = (dice.text(prose, 20), dice.text(prose, 100));
        let initial_bid = dice.price();
        let reserve = initial_bid + dice.price();
        let expires = now + 1 + dice.0.u64(..self.longest_auction_ms);
        let category = dice.0.u8(10..15);
        let extra = dice.padding(letters, AUCTION_BYTES - 48 - name.len() - description.len());
        write!(out, r#"{{"id":{id},"item_name":"{name}","description":"{description}","#)?;
        write!(out, r#""initial_bid":{initial_bid},"reserve":{reserve},"date_time":{now},"#)?;
        write!(out, r#""expires":{expires},"seller":{seller},"category":{category},"#)?;
        writeln!(out, r#""extra":"{extra}"}}"#)
    }

    fn bid(&mut self, now: u64, out: &mut impl Write) -> io::Result<()> {
        let (auction, bidder) = (self.some_auction(), self.some_person(1));
        let (dice, words) = (&mut self.dice, self.words);
        let channels = if dice.0.bool() { &words.big_channels } else { &words.small_channels };
        let (channel, price) = (dice.pick(channels), dice.price());
        let extra = dice.padding(&words.letters, BID_BYTES - 32);
        write!(out, r#"{{"auction":{auction},"bidder":{bidder},"price":{price},{channel},"#)?;
        writeln!(out, r#""date_time":{now},"extra":"{extra}"}}"#)
    }

    /// The hot seller and the hot bidder differ by their `hot_offset`.
    fn some_person(&mut self, hot_offset: u64) -> u64 {
        if self.dice.0.f64() < HOT_PERSON_SHARE {
            return FIRST_ID + (self.people - 1) / HOT_STRIDE * HOT_STRIDE + hot_offset;
        }
        let oldest = self.people.saturating_sub(ACTIVE_PEOPLE);
        FIRST_ID + self.dice.0.u64(oldest..self.people + ID_LEAD)
    }

    fn some_auction(&mut self) -> u64 {
        let newest = self.auctions - 1;
        if self.dice.0.f64() < HOT_AUCTION_SHARE {
            return FIRST_ID + newest / HOT_STRIDE * HOT_STRIDE;
        }
        FIRST_ID + self.dice.0.u64(newest.saturating_sub(OPEN_AUCTIONS)..self.auctions + ID_LEAD)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn generated(seed: u64) -> [Vec<u8>; 4] {
        let mut files = Default::default();
        generate(&Shape { events: 1500, seed, gap_ms: 7 }, &mut files).unwrap();
        files
    }

    #[test]
    fn the_data_has_its_shares_and_its_skew_and_depends_on_the_seed_alone() {
        let files = generated(1);
        assert!(files == generated(1) && files != generated(2));

        let rows = |file: &Vec<u8>| -> Vec<Value> {
            serde_json::Deserializer::from_slice(file).into_iter().map(Result::unwrap).collect()
        };
        let tables = files.each_ref().map(rows);
        assert_eq!(tables.each_ref().map(Vec::len), [30, 90, 1380, 10_000]);
        let times = tables[..3].iter().flatten().map(|row| row["date_time"].as_u64().unwrap());
        let mut times: Vec<u64> = times.collect();
        times.sort();
        assert!(times.into_iter().eq((START_MS..).step_by(7).take(1500)));

        let [_, _, bids, _] = &tables;
        let percent = |column: &str, id: u64| {
            bids.iter().filter(|bid| bid[column] == id).count() * 100 / 1380
        };
        assert!((46..58).contains(&percent("auction", FIRST_ID)));
        assert!((70..81).contains(&percent("bidder", FIRST_ID + 1)));
    }
}
