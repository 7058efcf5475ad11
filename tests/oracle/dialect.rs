//! One text for two dialects, so that the generator builds each query once.
//!
//! Where the two must differ, the text has `«millrace's¦SQLite's»`. These may nest.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Millrace,
    Sqlite,
}

impl Dialect {
    pub(super) fn render(self, text: &str) -> String {
        let mut open = Vec::new();
        let mut rendered = String::new();
        for character in text.chars() {
            match character {
                '«' => open.push(Self::Millrace),
                '¦' => *open.last_mut().expect(text) = Self::Sqlite,
                '»' => _ = open.pop(),
                _ if open.iter().all(|dialect| *dialect == self) => rendered.push(character),
                _ => {}
            }
        }
        rendered
    }
}

#[test]
fn alternatives_nest() {
    let text = "a«b«c¦d»¦«e¦f»g»h";
    assert_eq!(Dialect::Millrace.render(text), "abch");
    assert_eq!(Dialect::Sqlite.render(text), "afgh");
}
