//! Finds every field of delimited text in one pass, a block of bytes at a time.

use super::Delimited;
use super::cells::Cell;

const BLOCK: usize = 64;

pub(super) struct Grid<'a> {
    text: &'a str,
    /// Where each field starts, and where one after the last would.
    starts: Vec<u32>,
    /// The same for lines, as positions in `starts`.
    lines: Vec<usize>,
}

/// A bit for each place that holds `byte`. The compiler makes vector comparisons of this.
fn places(block: &[u8; BLOCK], byte: u8) -> u64 {
    (0..BLOCK).fold(0, |found, at| found | u64::from(block[at] == byte) << at)
}

impl<'a> Grid<'a> {
    /// `None` unless every separator ends a field, and only line feeds end lines.
    pub fn of(text: &'a str, syntax: &Delimited) -> Option<Self> {
        let separator = *syntax.separators.first().filter(|_| syntax.escape.is_none() && !syntax.last_takes_rest)?;
        let (mut starts, mut lines) = (Vec::with_capacity(text.len() / 4), vec![0]);
        starts.push(0);
        let body = text.strip_suffix('\n').unwrap_or(text);
        let (blocks, rest) = body.as_bytes().as_chunks::<BLOCK>();
        // No separator is this byte, since all are ASCII.
        let mut last = [0xff; BLOCK];
        last[..rest.len()].copy_from_slice(rest);
        last[rest.len()] = b'\n';
        for (number, block) in blocks.iter().chain([&last]).enumerate() {
            let (after, mut breaks) = (u32::try_from(number * BLOCK + BLOCK).ok()?, places(block, b'\n'));
            let mut ends = places(block, separator) | breaks;
            if places(block, b'\r') != 0 {
                return None;
            }
            while breaks != 0 {
                lines.push(starts.len() + (ends & ((1 << breaks.trailing_zeros()) - 1)).count_ones() as usize);
                breaks &= breaks - 1;
            }
            starts.extend((0..ends.count_ones()).map(|_| {
                let at = ends.trailing_zeros();
                ends &= ends - 1;
                after - (BLOCK as u32 - 1 - at)
            }));
        }
        Some(Self { text, starts, lines })
    }

    pub fn rows(&self) -> usize {
        self.lines.len() - 1
    }

    /// A short line ends in NULLs.
    pub fn column(&self, position: usize, syntax: &Delimited) -> Vec<Cell<'a>> {
        let cell = |&[first, next]: &[usize; 2]| {
            let field = Some(first + position).filter(|field| *field < next)?;
            syntax.cell(&self.text[self.starts[field] as usize..self.starts[field + 1] as usize - 1])
        };
        self.lines.array_windows().map(cell).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::records::lines;
    use super::*;

    #[test]
    fn it_finds_what_splitting_line_by_line_finds() {
        let syntax = Delimited { separators: vec![b'|'], null: "N".into(), escape: None, last_takes_rest: false };
        for (before, between, ending) in itertools::iproduct!(0..130, [0, 1, 63, 64], ["", "\n", "|", "\n\n"]) {
            let text = format!("{}|é\n{}|N|c|d\n\nlast{ending}", "a".repeat(before), "b".repeat(between));
            let grid = Grid::of(&text, &syntax).unwrap();
            assert_eq!(grid.rows(), lines(&text).len());
            assert_eq!([0, 1, 2].map(|at| grid.column(at, &syntax))[..], syntax.fields(&lines(&text), &[0, 1, 2], 3));
        }
    }
}
