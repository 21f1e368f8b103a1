//! Rows of text, for a terminal, a spreadsheet or a Markdown page. In each, a cell is escaped so that
//! it is read as plain text.

use textwrap::WordSeparator;
use textwrap::core::{Word, display_width};

use super::markup::Text;
use super::terminal;
use super::terminal::BOLD;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Human,
    Json,
    Csv,
    Markdown,
}

pub(crate) struct Table {
    /// The first row is the heading.
    rows: Vec<Vec<String>>,
}

const GAP: usize = 2;
/// A column is left out rather than have text wrap in a narrower one.
const NARROWEST_WRAPPED: usize = 24;

impl Table {
    pub(crate) fn new(heading: &[&str]) -> Self {
        Self { rows: vec![heading.iter().map(|cell| (*cell).into()).collect()] }
    }

    pub(crate) fn push(&mut self, row: impl IntoIterator<Item = String>) {
        self.rows.push(row.into_iter().collect());
    }

    pub(crate) fn print(&self, format: Format) {
        match format {
            Format::Csv => terminal::print_data(&self.csv()),
            Format::Markdown => terminal::print_data(&self.markdown()),
            _ => terminal::print(&self.aligned()),
        }
    }

    pub(crate) fn has(&self, column: &str) -> bool {
        self.rows[0].iter().any(|name| name == column)
    }

    pub(crate) fn remove(&mut self, column: &str) {
        if let Some(position) = self.rows[0].iter().position(|name| name == column) {
            self.rows.iter_mut().for_each(|row| _ = row.remove(position));
        }
    }

    /// Removes each of `columns` that has one text in all rows, and gives those texts.
    pub(crate) fn remove_constant<const N: usize>(&mut self, columns: [&str; N]) -> [Option<String>; N] {
        columns.map(|column| {
            let position = self.rows[0].iter().position(|name| name == column)?;
            let text = self.rows.get(1)?[position].clone();
            self.rows[1..].iter().all(|row| row[position] == text).then(|| self.remove(column)).map(|()| text)
        })
    }

    pub(crate) fn remove_empty(&mut self) {
        let is_empty =
            |(position, _): &(usize, &String)| self.rows[1..].iter().all(|row| row[*position].is_empty());
        let empty: Vec<_> =
            self.rows[0].iter().enumerate().filter(is_empty).map(|(_, name)| name.clone()).collect();
        empty.iter().for_each(|column| self.remove(column));
    }

    /// Removes as many of `columns`, in their order, as the terminal has no room for, and gives their names.
    pub(crate) fn remove_to_fit<'a>(&mut self, columns: &[&'a str]) -> Vec<&'a str> {
        let mut removed = Vec::new();
        for column in columns {
            let needed = self.widths().iter().map(|width| NARROWEST_WRAPPED.min(*width) + GAP).sum::<usize>();
            if self.has(column) && terminal::width().is_some_and(|room| needed > room + GAP) {
                self.remove(column);
                removed.push(*column);
            }
        }
        removed
    }

    fn widths(&self) -> Vec<usize> {
        let width =
            |column: usize| self.rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
        (0..self.rows[0].len()).map(width).collect()
    }

    /// In a terminal, the widest columns wrap until the table fits.
    fn aligned(&self) -> String {
        let mut widths = self.widths();
        let room =
            terminal::width().unwrap_or(usize::MAX).saturating_sub(GAP * widths.len().saturating_sub(1));
        let fits = |most: &usize| widths.iter().map(|width| width.min(most)).sum::<usize>() <= room;
        let most = (1..=widths.iter().copied().max().unwrap_or(0)).rfind(fits).unwrap_or(1);
        widths.iter_mut().for_each(|width| *width = most.min(*width));
        let mut text = String::new();
        for (position, row) in self.rows.iter().enumerate() {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| wrapped(cell, *width)).collect();
            let style = if position == 0 { BOLD } else { anstyle::Style::new() };
            for number in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut line = String::new();
                for (cell, width) in cells.iter().zip(&widths) {
                    let part = cell.get(number).map_or("", |part| part);
                    line.extend([part, &" ".repeat((width + GAP).saturating_sub(display_width(part)))]);
                }
                text += &format!("{style}{}{style:#}\n", line.trim_end());
            }
        }
        text
    }

    fn csv(&self) -> String {
        // A spreadsheet would take a cell that starts with one of these characters for a formula.
        let inert = |cell: &String| {
            if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}") } else { cell.clone() }
        };
        let mut writer = csv::Writer::from_writer(Vec::new());
        self.rows
            .iter()
            .for_each(|row| writer.write_record(row.iter().map(inert)).expect("rows are of one length"));
        String::from_utf8(writer.into_inner().expect("memory takes all bytes")).expect("the cells are text")
    }

    pub(crate) fn html(&self) -> String {
        let line = |(position, row): (usize, &Vec<String>)| {
            let tag = if position == 0 { "th" } else { "td" };
            row.iter().fold("<tr>".to_owned(), |line, cell| format!("{line}<{tag}>{}", Text(cell)))
        };
        format!("<table class=plain>{}</table>", String::from_iter(self.rows.iter().enumerate().map(line)))
    }

    pub(crate) fn markdown(&self) -> String {
        let line = |row: &Vec<String>| {
            format!("| {} |\n", row.iter().map(|cell| markdown_text(cell)).collect::<Vec<_>>().join(" | "))
        };
        let rule = format!("|{}\n", "---|".repeat(self.rows[0].len()));
        [line(&self.rows[0]), rule].into_iter().chain(self.rows[1..].iter().map(line)).collect()
    }
}

/// A template's name may also break after a bracket.
fn wrapped(text: &str, width: usize) -> Vec<std::borrow::Cow<'_, str>> {
    let words = WordSeparator::Custom(|line| Box::new(line.split_inclusive([' ', '<', '(']).map(Word::from)));
    textwrap::wrap(text, textwrap::Options::new(width).word_separator(words))
}

pub(crate) fn markdown_text(text: &str) -> String {
    let chars: Vec<_> = text.chars().collect();
    let is_inside_word = |at: usize| {
        at > 0
            && chars[at - 1].is_alphanumeric()
            && chars.get(at + 1).is_some_and(|next| next.is_alphanumeric())
    };
    let escaped = |(at, &char): (usize, &char)| match char {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\n' | '\r' => " ".into(),
        '_' if is_inside_word(at) => "_".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' => format!("\\{char}"),
        _ => String::from(char),
    };
    chars.iter().enumerate().map(escaped).collect()
}
