//! Making a statement from its section of `schema/statements.sql`.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::protocol::{Statement, Value};

const STATEMENTS: &str = include_str!("../../schema/statements.sql");

named_enum! {
    /// The kind of database that holds the table.
    Database {
        /// SQLite 3.24 or later.
        Sqlite = 1 "sqlite",
        /// PostgreSQL.
        Postgres = 2 "postgres",
    }
}

impl Database {
    /// The statements that create the table or upgrade it.
    pub(super) fn schema(self) -> Vec<Statement> {
        let texts = match self {
            Self::Sqlite => include_str!("../../schema/sqlite.sql").split(';').collect(),
            Self::Postgres => Vec::from([include_str!("../../schema/postgres.sql")]),
        };
        let statements = texts.into_iter().map(|text| Statement { sql: one_line(text), values: Vec::new() });
        statements.filter(|statement| !statement.sql.is_empty()).collect()
    }
}

fn one_line(text: &str) -> String {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
    lines.collect::<Vec<_>>().join(" ")
}

/// The sections that apply to one database, by name.
#[derive(Debug)]
pub(super) struct Sections(BTreeMap<&'static str, String>);

impl Sections {
    pub(super) fn of(database: Database) -> Self {
        let sections = STATEMENTS.split("\n-- name: ").skip(1).filter_map(|section| {
            let (title, text) = section.split_once('\n')?;
            let (name, only_for) = title.trim().split_once('.').unwrap_or((title.trim(), database.name()));
            (only_for == database.name()).then(|| (name, one_line(text)))
        });
        Self(sections.collect())
    }

    pub(super) fn statement(&self, name: &str, values: &[(&str, Value)]) -> Statement {
        let mut statement = Statement { sql: String::new(), values: Vec::new() };
        self.expand(name, values, &mut statement);
        statement
    }

    fn expand(&self, name: &str, values: &[(&str, Value)], statement: &mut Statement) {
        if let Some((_, value)) = values.iter().find(|(each, _)| *each == name) {
            statement.sql.push('?');
            return statement.values.push(value.clone());
        }
        debug_assert!(self.0.contains_key(name), "${name} is neither a value nor a section");
        let mut pieces = self.0.get(name).map_or("", String::as_str).split('$');
        statement.sql.extend(pieces.next());
        for piece in pieces {
            let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_lowercase() || letter == '_');
            self.expand(piece.strip_suffix(rest).unwrap_or_default(), values, statement);
            statement.sql.push_str(rest);
        }
    }
}

impl Value {
    pub(super) fn integer(&self) -> Option<u64> {
        match self {
            Self::Integer(number) => Some(u64::try_from(*number).unwrap_or(0)),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub(super) fn text(&self) -> Option<String> {
        if let Self::Text(text) = self { Some(text.clone()) } else { None }
    }

    pub(super) fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl<const N: usize> From<[u8; N]> for Value {
    fn from(bytes: [u8; N]) -> Self {
        Self::Bytes(bytes.into())
    }
}
