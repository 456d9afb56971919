//! Parquet's mix of repeated and bit-packed values, in which it stores NULLs and positions in a dictionary.
//! `None` means that the bytes are damaged.

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};

enum Run<'a> {
    Repeated(u32),
    /// The rest of the page, from its first value on.
    Packed(&'a [u8]),
}

/// Calls `visit` with each run and its length, until there have been `count` values.
#[inline]
fn for_each_run(
    mut data: &[u8],
    width: usize,
    mut count: usize,
    mut visit: impl FnMut(Run<'_>, usize) -> Option<()>,
) -> Option<()> {
    while count > 0 {
        let header = u32::try_from(prost::encoding::decode_varint(&mut data).ok()?).ok()? as usize;
        let (length, bytes) = match header & 1 {
            0 => (header / 2, width.div_ceil(8)),
            _ => (header / 2 * 8, header / 2 * width),
        };
        let length = length.min(count);
        let run = match header & 1 {
            0 => Run::Repeated(data.get(..bytes)?.iter().rfold(0, |value, byte| value << 8 | u32::from(*byte))),
            // A writer may leave out the padding of the last run.
            _ => Run::Packed(Some(data).filter(|data| data.len() * 8 >= length * width)?),
        };
        visit(run, length)?;
        (data, count) = (data.get(bytes..).unwrap_or_default(), count - length);
    }
    Some(())
}

/// The first `N` bytes, with zeros for those that are missing.
#[inline]
fn padded<const N: usize>(data: &[u8]) -> [u8; N] {
    data.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| data.get(at).copied().unwrap_or(0)))
}

/// Appends the entries of `dictionary` that a page names.
pub(super) fn look_up<C: Copy + Default>(
    page: &[u8],
    count: usize,
    dictionary: &[C],
    codes: &mut Vec<C>,
) -> Option<()> {
    let Some((&width, data)) = page.split_first() else { return (count == 0).then_some(()) };
    let (width, last) = (usize::from(width), dictionary.len().checked_sub(1).filter(|_| width <= 32)?);
    let (mask, mut greatest) = ((1u64 << width) - 1, 0);
    for_each_run(data, width, count, |run, length| {
        let start = codes.len();
        match run {
            Run::Repeated(entry) => codes.resize(start + length, *dictionary.get(entry as usize)?),
            Run::Packed(data) => {
                codes.resize(start + length.next_multiple_of(8), C::default());
                for (group, eight) in codes[start..].as_chunks_mut::<8>().0.iter_mut().enumerate() {
                    let (rest, own) = (&data[group * width..], length - group * 8);
                    let spare;
                    let window: &[u8; 40] = match rest.first_chunk() {
                        Some(window) => window,
                        None => {
                            spare = padded(rest);
                            &spare
                        }
                    };
                    let entries: [usize; 8] = std::array::from_fn(|at| {
                        let word = u64::from_le_bytes(padded(&window[(at * width / 8) & 31..]));
                        (word >> (at * width % 8) & mask) as usize
                    });
                    let used = if own >= 8 { &entries[..] } else { &entries[..own] };
                    greatest = used.iter().fold(greatest, |greatest, entry| greatest.max(*entry));
                    eight.iter_mut().zip(entries).for_each(|(code, entry)| *code = dictionary[entry.min(last)]);
                }
                codes.truncate(start + length);
            }
        }
        Some(())
    })?;
    (greatest <= last).then_some(())
}

/// A bit for each row, which is set unless it is NULL.
#[derive(Default)]
pub(super) struct Validity {
    words: Vec<u64>,
    last: u64,
    rows: usize,
}

impl Validity {
    /// Appends the lowest `count` of `bits`, from 1 to 64, and returns how many are set.
    #[inline]
    fn push(&mut self, bits: u64, count: usize) -> usize {
        let (bits, filled) = (bits & u64::MAX >> (64 - count), self.rows % 64);
        self.last |= bits << filled;
        if filled + count >= 64 {
            self.words.push(std::mem::replace(&mut self.last, bits.unbounded_shr(64 - filled as u32)));
        }
        self.rows += count;
        bits.count_ones() as usize
    }

    /// Appends a page's definition levels, and returns how many values it has.
    pub fn append(&mut self, levels: &[u8], rows: usize) -> Option<usize> {
        let mut values = 0;
        for_each_run(levels, 1, rows, |run, length| {
            for start in (0..length).step_by(64) {
                let bits = match run {
                    Run::Repeated(0) => 0,
                    Run::Repeated(1) => u64::MAX,
                    Run::Repeated(_) => return None,
                    Run::Packed(data) => u64::from_le_bytes(padded(&data[start / 8..])),
                };
                values += self.push(bits, (length - start).min(64));
            }
            Some(())
        })?;
        Some(values)
    }

    /// Moves `codes`, which has one for each value, to their rows.
    pub fn spread<C: Copy + Default>(mut self, codes: &mut Vec<C>) -> Option<NullBuffer> {
        let mut unmoved = Some(codes.len()).filter(|values| *values < self.rows)?;
        self.words.push(self.last);
        codes.resize(self.words.len() * 64, C::default());
        for (at, word) in self.words.iter().enumerate().rev() {
            unmoved -= word.count_ones() as usize;
            let (source, mut next): ([C; 64], _) = (*codes[unmoved..].first_chunk()?, 0);
            for (bit, code) in codes[at * 64..].first_chunk_mut::<64>()?.iter_mut().enumerate() {
                *code = source[next & 63];
                next += (word >> bit & 1) as usize;
            }
        }
        codes.truncate(self.rows);
        self.words.iter_mut().for_each(|word| *word = word.to_le());
        Some(BooleanBuffer::new(Buffer::from_vec(self.words), 0, self.rows).into())
    }
}
