//! Conversion of bit planes to code planes or histograms.

use super::band::PixelChunk;
use super::comparisons::{Comparisons, Plane};
use super::reference::CompiledThreshold;
use super::sampler::Sampler;
use super::scan::BandScanner;
use super::table_histogram::count_patterns;
use super::uniform::{UniformMapper, count_uniform_bins};
use super::{CHUNK_LEN, Mapping, Operator, Pixel, Reference, SLOT_COUNT, Word};
use crate::error::ensure;
use crate::{Error, Result};
use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x64};

/// An element type of the output code planes.
pub trait Code: Copy + Send + From<u8> {
    fn cast(code: u32) -> Self;
}

macro_rules! code {
    ($($code:ty),+) => {$(
        impl Code for $code {
            #[inline(always)]
            fn cast(code: u32) -> Self {
                code as Self
            }
        }
    )+};
}
code!(u8, u16, u32, f64);

/// One thread's state for mapping planes.
struct Mapper<'a> {
    level: Level,
    mapping: Mapping<'a>,
    uniform: Option<UniformMapper>,
    /// For each bin of riu2 or riu4, a bit mask of its pixels.
    bin_masks: Vec<Word>,
    /// The binary digits of the riu2 or riu4 bin, or for other mappings, the pattern's bits.
    digits: Vec<Word>,
}

impl<'a> Mapper<'a> {
    fn new(operator: &Operator<'a>, level: Level) -> Self {
        let points = operator.ring.bit_count();
        let riu4 = matches!(operator.mapping, Mapping::Riu4);
        let is_uniform = riu4 || matches!(operator.mapping, Mapping::Riu2);
        let bin_count = count_uniform_bins(points, riu4);
        let digit_count = (bin_count - 1).ilog2() as usize + 1;
        Self {
            level,
            mapping: operator.mapping,
            uniform: is_uniform.then(|| UniformMapper::new(points, riu4)),
            bin_masks: vec![Word::ZERO; bin_count],
            digits: vec![Word::ZERO; if is_uniform { digit_count } else { points }],
        }
    }

    fn load_plane(&mut self, plane: Plane) {
        match &mut self.uniform {
            Some(uniform) => {
                uniform.write_bin_digits(self.level, plane, &mut self.bin_masks, &mut self.digits)
            }
            None => dispatch!(self.level, simd => plane.write(simd, &mut self.digits, false)),
        }
    }

    /// Returns the codes of the chunk in `slot` of the loaded plane.
    #[inline(always)]
    fn compute_codes<S: Simd>(&self, simd: S, slot: usize) -> [u32; CHUNK_LEN] {
        let mut codes = [0; CHUNK_LEN];
        for (i, digit_group) in self.digits.chunks(8).enumerate() {
            for (code, byte) in codes.iter_mut().zip(pack_digits(simd, digit_group, slot)) {
                *code |= u32::from(byte) << (8 * i);
            }
        }
        let points = self.digits.len() as u32;
        let pattern_mask = u32::MAX >> (32 - points);
        match self.mapping {
            Mapping::Riu2 | Mapping::Riu4 | Mapping::Bits => {}
            Mapping::Table(table) => {
                for code in &mut codes {
                    *code = table[*code as usize];
                }
            }
            Mapping::MinRotation => {
                let bits = codes;
                for rotation in 1..points {
                    for (code, bits) in codes.iter_mut().zip(bits) {
                        *code = (*code)
                            .min((bits >> rotation | bits << (points - rotation)) & pattern_mask);
                    }
                }
            }
            Mapping::NriUniform => {
                let all_ones_code = points * (points - 1) + 1;
                for code in &mut codes {
                    let bits = *code;
                    let run_starts = bits & !(bits << 1 | bits >> (points - 1));
                    let lower_bits = run_starts.wrapping_sub(1);
                    let rotation =
                        (points - lower_bits.count_ones().min(points)) * (!run_starts & 1);
                    let single_run_code =
                        (bits.count_ones() * points + rotation + 1).saturating_sub(points);
                    let multiple_run_code =
                        if run_starts & lower_bits != 0 { all_ones_code + 1 } else { 0 };
                    *code = multiple_run_code.max(if bits == 0 { 0 } else { single_run_code });
                }
            }
        }
        codes
    }

    #[inline(always)]
    fn write_chunks<S: Simd, C: Code>(
        &self,
        simd: S,
        chunks: &[PixelChunk],
        out: &mut OutputRows<C>,
    ) {
        let are_digits_codes =
            matches!(self.mapping, Mapping::Riu2 | Mapping::Riu4 | Mapping::Bits);
        for (slot, &chunk) in (0..SLOT_COUNT).zip(chunks) {
            let mut codes = [C::from(0); CHUNK_LEN];
            if are_digits_codes && self.digits.len() <= 8 {
                for (code, byte) in codes.iter_mut().zip(pack_digits(simd, &self.digits, slot)) {
                    *code = byte.into();
                }
            } else {
                for (code, wide_code) in codes.iter_mut().zip(self.compute_codes(simd, slot)) {
                    *code = C::cast(wide_code);
                }
            }
            out.write_chunk(chunk, &codes);
        }
    }
}

/// Packs up to eight binary `digits` into one byte per pixel of a chunk.
#[inline(always)]
fn pack_digits<S: Simd>(simd: S, digits: &[Word], slot: usize) -> [u8; CHUNK_LEN] {
    let mut sum = u8x64::splat(simd, 0);
    for digit in digits.iter().rev() {
        let is_set = mask8x64::from_bitmask(simd, digit.0[slot]).to_vector();
        sum = sum + sum - is_set.cast_unsigned();
    }
    sum.to_array()
}

/// The rows of one band in one output plane.
pub(super) struct OutputRows<'a, C> {
    pub values: &'a mut [C],
    pub first_row: usize,
    pub width: usize,
}

impl<C: Copy> OutputRows<'_, C> {
    #[inline(always)]
    pub fn write_chunk(&mut self, chunk: PixelChunk, values: &[C; CHUNK_LEN]) {
        let row = &mut self.values[(chunk.row - self.first_row) * self.width..][..self.width];
        let tail = &mut row[chunk.column..];
        match tail.first_chunk_mut() {
            Some(full_chunk) => *full_chunk = *values,
            None => tail.copy_from_slice(&values[..tail.len()]),
        }
    }
}

/// Compares each block of up to eight chunks in each job's band, and passes the result to
/// `process_block` with the thread's state.
fn for_each_block<T: Pixel + Into<A::Pixel>, A: Sampler, J: Send, M: Send>(
    scanner: &BandScanner<T>,
    sampler: &A,
    operator: &Operator,
    jobs: impl ExactSizeIterator<Item = J> + Send,
    init_state: impl Fn() -> M + Sync,
    process_block: impl Fn(&mut M, &mut J, &[PixelChunk], &mut Comparisons) + Sync,
) -> Vec<M> {
    let encoding = operator.encoding;
    let (level, reference) = (scanner.runtime.level, operator.ring.reference);
    let compile_threshold =
        |&threshold| CompiledThreshold::new(threshold, encoding.relative, operator.ring);
    let thresholds: Vec<_> = encoding.thresholds.iter().map(compile_threshold).collect();
    let states = scanner.runtime.run_jobs(
        scanner.bands().zip(jobs),
        || {
            let comparisons = Comparisons::new(encoding, operator.ring.bit_count());
            (scanner.create_band_buffer(), Vec::new(), comparisons, init_state())
        },
        |(buffer, scratch_buffer, comparisons, state), (rows, mut job)| {
            scanner.load_band::<A>(buffer, rows);
            for chunks in buffer.active_chunks.chunks(SLOT_COUNT) {
                if reference == Reference::Centre {
                    comparisons.compare_with_centre(
                        level,
                        sampler,
                        &thresholds,
                        &buffer.band,
                        chunks,
                    );
                } else {
                    let (band, scratch) =
                        (&buffer.band, (&mut buffer.neighbour_buffer, &mut *scratch_buffer));
                    comparisons.compare_with_reference(
                        level,
                        (sampler, reference),
                        &thresholds,
                        band,
                        scratch,
                        chunks,
                    );
                }
                process_block(state, &mut job, chunks, comparisons);
            }
        },
    );
    states.into_iter().map(|(.., state)| state).collect()
}

pub(super) fn write_codes<T: Pixel + Into<A::Pixel>, A: Sampler, C: Code>(
    scanner: &BandScanner<T>,
    sampler: &A,
    operator: &Operator,
    out: &mut [C],
) -> Result<()> {
    let planes = &operator.encoding.planes;
    let (actual, expected) = (out.len(), planes.len() * scanner.image.len());
    ensure!(
        actual == expected,
        "`out` has {actual} elements; expected {expected}, one per plane and pixel."
    );
    let (level, width) = (scanner.runtime.level, scanner.image.ncols());
    let mut jobs: Vec<Vec<OutputRows<C>>> = scanner.bands().map(|_| Vec::new()).collect();
    for plane in out.chunks_mut(scanner.image.len()) {
        for (band, values) in plane.chunks_mut(scanner.band_height * width).enumerate() {
            let first_row = band * scanner.band_height;
            jobs[band].push(OutputRows { values, first_row, width });
        }
    }
    let init_state = || Mapper::new(operator, level);
    let process_block = |mapper: &mut Mapper,
                         job: &mut Vec<OutputRows<C>>,
                         chunks: &[PixelChunk],
                         comparisons: &mut Comparisons| {
        for (plane, rows) in planes.iter().zip(job) {
            mapper.load_plane(comparisons.plane(level, plane));
            write_block(mapper, chunks, rows);
        }
    };
    for_each_block(scanner, sampler, operator, jobs.into_iter(), init_state, process_block);
    Ok(())
}

// Not inlined, so that it is compiled once instead of for each pixel type and sampler.
#[inline(never)]
fn write_block<C: Code>(mapper: &Mapper, chunks: &[PixelChunk], rows: &mut OutputRows<C>) {
    dispatch!(mapper.level, simd => mapper.write_chunks(simd, chunks, rows));
}

pub(super) fn add_histogram<T: Pixel + Into<A::Pixel>, A: Sampler>(
    scanner: &BandScanner<T>,
    sampler: &A,
    operator: &Operator,
    counts: &mut [i64],
) -> Result<()> {
    let (level, planes) = (scanner.runtime.level, &operator.encoding.planes);
    let bin_count = counts.len() / planes.len().max(1);
    let table = match operator.mapping {
        Mapping::Table(table) => Some(table),
        Mapping::Riu2 | Mapping::Riu4 | Mapping::Bits => None,
        _ => {
            let mapping = operator.mapping;
            return Err(Error(format!("The mapping {mapping:?} supports codes, not histograms.")));
        }
    };
    let prototype = Mapper::new(operator, level);
    let is_uniform = prototype.uniform.is_some();
    ensure!(
        !is_uniform || bin_count == prototype.bin_masks.len(),
        "`counts` has {bin_count} bins per plane; expected {}.",
        prototype.bin_masks.len()
    );
    let (lane_counter_count, scalar_counter_count) =
        if is_uniform { (counts.len(), 0) } else { (0, counts.len()) };
    let init_state = || {
        let sums = (vec![Word::ZERO; lane_counter_count], vec![0; scalar_counter_count]);
        (Mapper::new(operator, level), sums.0, sums.1)
    };
    let states = for_each_block(
        scanner,
        sampler,
        operator,
        scanner.bands(),
        init_state,
        |(mapper, lane_counters, scalar_counters), _, chunks, comparisons| {
            let active_mask =
                Word(std::array::from_fn(|i| chunks.get(i).map_or(0, |chunk| chunk.active_mask)));
            for (i, plane) in planes.iter().enumerate() {
                let (plane, bin_range) =
                    (comparisons.plane(level, plane), i * bin_count..(i + 1) * bin_count);
                if let Some(uniform) = &mut mapper.uniform {
                    uniform.add_counts(level, plane, &active_mask, &mut lane_counters[bin_range]);
                } else {
                    count_patterns(
                        level,
                        plane,
                        &active_mask,
                        table,
                        &mut scalar_counters[bin_range],
                    );
                }
            }
        },
    );
    for (_, lane_counters, scalar_counters) in states {
        let sums = lane_counters.iter().map(|word| word.0.iter().sum()).chain(scalar_counters);
        for (count, sum) in counts.iter_mut().zip(sums) {
            *count += sum as i64;
        }
    }
    Ok(())
}
