//! Rows of text, for a terminal, a spreadsheet or a Markdown page. In each, a cell is escaped so that
//! it is read as plain text.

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

    fn aligned(&self) -> String {
        let width =
            |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        let mut text = String::new();
        for (position, row) in self.rows.iter().enumerate() {
            let line: String =
                row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            let style = if position == 0 { BOLD } else { anstyle::Style::new() };
            text += &format!("{style}{}{style:#}\n", line.trim_end());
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
