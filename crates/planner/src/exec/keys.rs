//! The keys of groups, packed into a few words each, so that one comparison serves all their columns.

use std::hash::{BuildHasher, Hasher};

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, UInt32Array, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::error::Result;
use foldhash::quality::RandomState;

use super::slots::{RUN, Slots};
use super::texts::Texts;

/// Floats are left out, because equal ones can differ in their bits.
pub(super) fn can_pack(data_type: &DataType) -> bool {
    let is_whole = !data_type.is_floating() && data_type.primitive_width().is_some_and(|bytes| bytes <= 16);
    data_type.is_string() || *data_type == DataType::Boolean || is_whole && !matches!(data_type, DataType::Interval(_))
}

/// Some bits of one of a key's words.
#[derive(Clone, Copy)]
struct Bits {
    word: usize,
    shift: u32,
    mask: u64,
}

impl Bits {
    fn of(self, key: &[u64]) -> u64 {
        key[self.word] >> self.shift & self.mask
    }
}

#[derive(Clone)]
struct Place {
    data_type: DataType,
    /// Of a value, or of a text's number.
    bytes: usize,
    /// Two for 16 bytes, and else one.
    value: Vec<Bits>,
    /// A text has none, since its NULL has a number.
    is_null: Option<Bits>,
}

/// Where each column lies in a key.
#[derive(Clone)]
pub(super) struct Layout {
    places: Vec<Place>,
    pub width: usize,
}

impl Layout {
    pub fn new(types: impl Iterator<Item = DataType>) -> Self {
        let mut used = Vec::<u32>::new();
        let mut allot = |count: u32| {
            let word = used.iter().position(|used| used + count <= 64).unwrap_or(used.len());
            used.resize(used.len().max(word + 1), 0);
            used[word] += count;
            Bits { word, shift: used[word] - count, mask: u64::MAX >> (64 - count) }
        };
        let place = |data_type: DataType| {
            let bytes = data_type.primitive_width().unwrap_or(if data_type.is_string() { 4 } else { 1 });
            let value = (0..bytes.div_ceil(8)).map(|_| allot(8 * bytes.min(8) as u32)).collect();
            Place { bytes, value, is_null: (!data_type.is_string()).then(|| allot(1)), data_type }
        };
        Self { places: types.map(place).collect(), width: used.len() }
    }

    /// Keeps of a key the columns that are not left out.
    pub fn mask(&self, is_left_out: &[bool]) -> Vec<u64> {
        let mut mask = vec![0; self.width];
        for (place, _) in self.places.iter().zip(is_left_out).filter(|(_, is_left_out)| !**is_left_out) {
            place.value.iter().chain(&place.is_null).for_each(|bits| mask[bits.word] |= bits.mask << bits.shift);
        }
        mask
    }
}

/// Numbers keys as they first come.
#[derive(Default)]
pub(super) struct KeyTable {
    slots: Slots,
    /// By number.
    pub keys: Vec<u64>,
    hasher: RandomState,
}

impl KeyTable {
    /// Appends the number of each key to `numbers`.
    pub fn number(&mut self, keys: &[u64], width: usize, numbers: &mut Vec<usize>) -> Result<()> {
        // With a constant width the loops are unrolled.
        match width {
            1 => self.number_of_width(keys, 1, numbers),
            2 => self.number_of_width(keys, 2, numbers),
            3 => self.number_of_width(keys, 3, numbers),
            _ => self.number_of_width(keys, width, numbers),
        }
    }

    #[inline(always)]
    fn number_of_width(&mut self, keys: &[u64], width: usize, numbers: &mut Vec<usize>) -> Result<()> {
        let mut hashes = [0; RUN];
        for run in keys.chunks(RUN * width) {
            for (hash, key) in hashes.iter_mut().zip(run.chunks_exact(width)) {
                let mut hasher = self.hasher.build_hasher();
                key.iter().for_each(|word| hasher.write_u64(*word));
                *hash = hasher.finish() as u32;
            }
            self.slots.prepare(&hashes[..run.len() / width])?;
            for (key, hash) in run.chunks_exact(width).zip(&hashes) {
                let is_it = |number: usize| self.keys[number * width..][..width].iter().zip(key).all(|(a, b)| a == b);
                let (number, is_new) = self.slots.number(*hash, is_it);
                if is_new {
                    self.keys.extend_from_slice(key);
                }
                numbers.push(number);
            }
        }
        Ok(())
    }
}

/// Numbers the distinct rows of some columns.
pub(super) struct GroupKeys {
    pub layout: Layout,
    table: KeyTable,
    /// One for each column, though only those of text are used.
    texts: Vec<Texts>,
    packed: Vec<u64>,
}

impl GroupKeys {
    pub fn new(layout: Layout) -> Self {
        let texts = layout.places.iter().map(|_| Texts::default()).collect();
        Self { layout, table: KeyTable::default(), texts, packed: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.table.keys.len() / self.layout.width
    }

    pub fn size(&self) -> usize {
        let words = self.table.keys.capacity() + self.packed.capacity();
        self.table.slots.size() + words * size_of::<u64>() + self.texts.iter().map(Texts::size).sum::<usize>()
    }

    /// Fills `groups` with the number of each row.
    pub fn number(&mut self, columns: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        groups.clear();
        if let [column] = columns
            && column.data_type().is_string()
        {
            let mut count = self.count();
            groups.resize(column.len(), 0);
            self.texts[0].number(cast(column, &DataType::Utf8View)?.as_string_view(), |row, number| {
                count = count.max(number + 1);
                groups[row] = number;
            })?;
            self.table.keys.extend(self.table.keys.len() as u64..count as u64);
            return Ok(());
        }
        let (width, packed) = (self.layout.width, &mut self.packed);
        packed.clear();
        packed.resize(columns[0].len() * width, 0);
        for ((column, place), texts) in columns.iter().zip(&self.layout.places).zip(&mut self.texts) {
            let Bits { word, shift, .. } = place.value[0];
            match &place.data_type {
                text if text.is_string() => {
                    let put = |row: usize, number: usize| packed[row * width + word] |= (number as u64) << shift;
                    texts.number(cast(column, &DataType::Utf8View)?.as_string_view(), put)?;
                }
                DataType::Boolean => place.pack(&cast(column, &DataType::UInt8)?.to_data(), packed, width),
                _ => place.pack(&column.to_data(), packed, width),
            }
        }
        self.table.number(packed, width, groups)
    }

    /// The keys by their numbers, and what turns them into columns again.
    pub fn finish(self) -> Result<(Vec<u64>, Unpacker)> {
        let texts = self.texts.into_iter().map(Texts::finish).collect::<Result<_>>()?;
        Ok((self.table.keys, Unpacker { layout: self.layout, texts }))
    }
}

impl Place {
    fn pack(&self, column: &ArrayData, keys: &mut [u64], width: usize) {
        fn put<T: Copy>(values: &[T], word: impl Fn(T) -> u64, bits: Bits, keys: &mut [u64], width: usize) {
            let rows = keys.chunks_exact_mut(width).zip(values);
            rows.for_each(|(key, value)| key[bits.word] |= word(*value) << bits.shift);
        }
        match self.bytes {
            1 => put(column.buffer::<u8>(0), u64::from, self.value[0], keys, width),
            2 => put(column.buffer::<u16>(0), u64::from, self.value[0], keys, width),
            4 => put(column.buffer::<u32>(0), u64::from, self.value[0], keys, width),
            8 => put(column.buffer::<u64>(0), u64::from, self.value[0], keys, width),
            _ => {
                put(column.buffer::<i128>(0), |value| value as u64, self.value[0], keys, width);
                put(column.buffer::<i128>(0), |value| (value >> 64) as u64, self.value[1], keys, width);
            }
        }
        if let Some((nulls, flag)) = column.nulls().zip(self.is_null) {
            for row in (!nulls.inner()).set_indices() {
                let key = &mut keys[row * width..];
                self.value.iter().for_each(|bits| key[bits.word] &= !(bits.mask << bits.shift));
                key[flag.word] |= 1 << flag.shift;
            }
        }
    }
}

pub(super) struct Unpacker {
    pub layout: Layout,
    texts: Vec<ArrayRef>,
}

impl Unpacker {
    pub fn column(&self, column: usize, keys: &[u64]) -> Result<ArrayRef> {
        fn gather<'a, T: ArrowNativeType>(keys: impl Iterator<Item = &'a [u64]>, of: impl Fn(&[u64]) -> T) -> Buffer {
            Buffer::from_vec(keys.map(of).collect())
        }
        let (place, width) = (&self.layout.places[column], self.layout.width);
        let (low, rows) = (place.value[0], keys.chunks_exact(width));
        let Some(is_null) = place.is_null else {
            let numbers = UInt32Array::from_iter_values(rows.map(|key| low.of(key) as u32));
            return Ok(cast(&take(&self.texts[column], &numbers, None)?, &place.data_type)?);
        };
        let count = rows.len();
        let valid = BooleanBuffer::collect_bool(count, |row| is_null.of(&keys[row * width..]) == 0);
        let values = match place.bytes {
            1 => gather(rows, |key| low.of(key) as u8),
            2 => gather(rows, |key| low.of(key) as u16),
            4 => gather(rows, |key| low.of(key) as u32),
            8 => gather(rows, |key| low.of(key)),
            _ => gather(rows, |key| i128::from(place.value[1].of(key)) << 64 | i128::from(low.of(key))),
        };
        let stored = if place.data_type == DataType::Boolean { DataType::UInt8 } else { place.data_type.clone() };
        let data = ArrayData::builder(stored).len(count).add_buffer(values).nulls(Some(NullBuffer::new(valid)));
        Ok(cast(&make_array(data.build()?), &place.data_type)?)
    }
}
