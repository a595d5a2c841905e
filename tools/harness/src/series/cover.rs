// SPDX-License-Identifier: GPL-2.0

//! The cover letters. `patches/<group>/cover.txt` has the subject and the text, in which
//!
//! - `{release}` is the kernel's release,
//! - `{number words}` is that of the first patch with those words in its name,
//! - `{bench row...}` is those rows of the performance page, and
//! - `{lines}` is a count of the code that the series adds.

use super::history::{Commit, History};
use crate::patches::Diff;
use anyhow::{bail, Context, Result};
use fs_err as fs;

const FIGURES: &str = "Documentation/performance.rst";

/// The cell of the simple table that has `row` in `page`, under `heading`.
fn cell<'a>(page: &'a str, row: &str, heading: &str) -> Option<&'a str> {
    let start = format!("``{row}``");
    let (table, line) = page.split("\n\n").find_map(|table| {
        let line = table.lines().find(|line| line.starts_with(&start))?;
        table.starts_with('=').then_some((table, line))
    })?;
    let mut lines = table.lines();
    let (border, headings) = (lines.next()?, lines.next()?);
    let mut at = 0;
    border.split(' ').find_map(|column| {
        let span = at..at + column.len();
        at = span.end + 1;
        let cut = |line: &'a str| line.get(span.start..span.end.min(line.len()));
        (cut(headings)?.trim() == heading).then(|| cut(line).map(str::trim))?
    })
}

fn bench(rows: &[&str]) -> Result<String> {
    let page = fs::read_to_string(FIGURES)?;
    let line = |row, unit, [c, rust, ratio]: [&str; 3]| {
        format!("  {row:<24} {unit:<4} {c:>8} {rust:>8} {ratio:>8}")
    };
    let headings = ["C", "Rust", "C/Rust"];
    let mut table = vec![line("", "", headings)];
    for row in rows {
        let [Some(c), Some(rust), Some(ratio)] = headings.map(|name| cell(&page, row, name)) else {
            bail!("{FIGURES} has no row {row} with the columns {headings:?}");
        };
        let unit = cell(&page, row, "Unit").unwrap_or_default();
        table.push(line(row, unit, [c, rust, ratio]));
    }
    Ok(table.join("\n"))
}

/// The lines of `text` that are code, and those of them in an `unsafe` block or declaration.
pub fn count<'a>(text: impl Iterator<Item = &'a str>) -> (usize, usize) {
    let (mut code, mut not_safe, mut depth) = (0, 0, 0_usize);
    for line in text {
        let line = line.split("//").next().unwrap_or(line).trim();
        if line.is_empty() || line == "*" || ["/*", "* ", "*/"].iter().any(|c| line.starts_with(c))
        {
            continue;
        }
        code += 1;
        not_safe += usize::from(depth > 0 || line.contains("unsafe "));
        let block = line.find("unsafe {").map_or("", |at| &line[at..]);
        let block = if depth > 0 { line } else { block };
        depth = (depth + block.matches('{').count()).saturating_sub(block.matches('}').count());
    }
    (code, not_safe)
}

/// The parts of a series. A new file belongs to the first whose test its path passes.
type Part = (&'static str, fn(&str) -> bool);
const PARTS: [Part; 5] = [
    ("tests and samples", |path| {
        path.contains("/tests/") || path.starts_with("samples/")
    }),
    ("C glue and headers", |path| !path.ends_with(".rs")),
    ("kernel::rdma", |path| path.starts_with("rust/")),
    ("the driver's boundary", |path| path.contains("/boundary")),
    ("the driver's logic", |_| true),
];

fn lines(history: &History, commits: &[&Commit]) -> Result<String> {
    let mut sums = [(0, 0); PARTS.len()];
    for diff in commits.iter().flat_map(|commit| &commit.patch.diffs) {
        let Diff { path, .. } = diff;
        if diff.is_new() && [".rs", ".c", ".h"].iter().any(|end| path.ends_with(end)) {
            let (code, not_safe) = count(fs::read_to_string(history.dir.join(path))?.lines());
            let part = PARTS.iter().position(|(_, has)| has(path));
            let sum = &mut sums[part.context("the last part takes any file")?];
            *sum = (sum.0 + code, sum.1 + not_safe);
        }
    }
    let mut table = format!("  {:<24} {:>6} {:>8}", "", "lines", "unsafe");
    for ((name, _), (code, not_safe)) in PARTS.iter().zip(sums).rev() {
        let not_safe = match name.starts_with("C ") {
            true => "-".into(),
            false => not_safe.to_string(),
        };
        table += &format!("\n  {name:<24} {code:>6} {not_safe:>8}");
    }
    Ok(table)
}

/// Fills in the letter that `git format-patch` has left `blank`.
pub fn fill(blank: &str, history: &History, group: &str) -> Result<String> {
    let (path, commits) = (format!("patches/{group}/cover.txt"), history.group(group));
    let template = fs::read_to_string(&path)?;
    let mut text = String::new();
    for piece in template.split_inclusive('}') {
        let (before, field) = piece.split_once('{').unwrap_or((piece, ""));
        let words: Vec<_> = field.trim_end_matches('}').split_whitespace().collect();
        text += before;
        text += &match words[..] {
            [] => String::new(),
            ["release"] => history.version.clone(),
            ["lines"] => lines(history, &commits)?,
            ["bench", ref rows @ ..] => bench(rows)?,
            ["number", words] => {
                let at = commits.iter().position(|c| c.patch.name.contains(words));
                (at.with_context(|| format!("{path}: no patch is '{words}'"))? + 1).to_string()
            }
            _ => bail!("{path}: {{{field} means nothing"),
        };
    }
    let mut parts = text.splitn(3, '\n').skip(1).map(str::trim);
    let (Some(subject), Some(body)) = (parts.next(), parts.next()) else {
        bail!("{path} needs its licence, a subject and a text");
    };
    let letter = blank.replace("*** SUBJECT HERE ***", subject);
    Ok(letter.replace("*** BLURB HERE ***", body))
}
