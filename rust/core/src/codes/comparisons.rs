//! Comparison of pixel chunks with their neighbours, which produces bit planes.

use super::band::{Band, PixelChunk};
use super::reference::{CompiledThreshold, compare_with_average, compare_with_partners};
use super::sampler::{NeighbourBuffer, Sampler, Vector, load};
use super::{Aligned, CHUNK_LEN, Encoding, Interval, Pixel, Reference, SLOT_COUNT, Word};
use fearless_simd::{Level, dispatch, prelude::*};

/// For up to eight chunks: which neighbours are below which threshold. On AVX2, that takes one
/// instruction fewer than the opposite comparison.
pub(super) struct Comparisons {
    /// For each threshold, one word per neighbour. Three extra thresholds follow: one that always
    /// passes and one that never does, for unbounded intervals, and a scratch one for a union of
    /// intervals.
    words: Vec<Word>,
    threshold_count: usize,
    points: usize,
}

/// One plane's bit for each neighbour.
#[derive(Clone, Copy)]
pub(super) struct Plane<'a> {
    below_low: &'a [Word],
    below_high: &'a [Word],
}

impl<'a> Plane<'a> {
    #[inline]
    fn new(words: &'a [Word], points: usize, [low, high]: [usize; 2]) -> Self {
        let words_for = |threshold: usize| &words[threshold * points..][..points];
        Self { below_low: words_for(low), below_high: words_for(high) }
    }

    #[inline(always)]
    pub fn points(&self) -> usize {
        self.below_low.len()
    }

    #[inline(always)]
    pub fn bits<S: Simd>(&self, simd: S, point: usize, slot: usize) -> S::u64s {
        self.below_high[point].load(simd, slot) & !self.below_low[point].load(simd, slot)
    }

    /// Writes this plane's bits to `out`, one word per neighbour. With `accumulate`, ORs them in.
    #[inline(always)]
    pub fn write<S: Simd>(&self, simd: S, out: &mut [Word], accumulate: bool) {
        for (point, word) in out.iter_mut().enumerate() {
            for slot in (0..SLOT_COUNT).step_by(S::u64s::LEN) {
                let bits = self.bits(simd, point, slot);
                word.store::<S>(slot, if accumulate { word.load(simd, slot) | bits } else { bits });
            }
        }
    }
}

impl Comparisons {
    pub fn new(encoding: &Encoding, points: usize) -> Self {
        let threshold_count = encoding.thresholds.len();
        let mut words = vec![Word::ZERO; (threshold_count + 3) * points];
        words[(threshold_count + 1) * points..][..points].fill(Word::ONES);
        Self { words, threshold_count, points }
    }

    /// Returns the plane whose bits are set where `d` is in any of `intervals`.
    #[inline]
    pub fn plane(&mut self, level: Level, intervals: &[Interval]) -> Plane<'_> {
        let endpoints = match *intervals {
            [interval] => self.resolve_endpoints(interval),
            _ => self.write_union(level, intervals),
        };
        Plane::new(&self.words, self.points, endpoints)
    }

    #[inline]
    fn resolve_endpoints(&self, (low, high): Interval) -> [usize; 2] {
        [low.unwrap_or(self.threshold_count), high.unwrap_or(self.threshold_count + 1)]
    }

    /// Writes the union to the scratch threshold, and returns the endpoints that select it.
    fn write_union(&mut self, level: Level, intervals: &[Interval]) -> [usize; 2] {
        let scratch_index = self.threshold_count + 2;
        for (i, &interval) in intervals.iter().enumerate() {
            let endpoints = self.resolve_endpoints(interval);
            let (words, union) = self.words.split_at_mut(scratch_index * self.points);
            let plane = Plane::new(words, self.points, endpoints);
            dispatch!(level, simd => plane.write(simd, union, i > 0));
        }
        self.resolve_endpoints((None, Some(scratch_index)))
    }

    /// Compares the neighbours of `chunks` with their centres.
    #[inline(never)]
    pub fn compare_with_centre<A: Sampler>(
        &mut self,
        level: Level,
        sampler: &A,
        thresholds: &[CompiledThreshold<A::Pixel>],
        band: &Band<A::Pixel>,
        chunks: &[PixelChunk],
    ) {
        // Thresholds are processed in groups, so that each neighbour is loaded once per group.
        for (group, out) in thresholds.chunks(4).zip(self.words.chunks_mut(4 * self.points)) {
            match group.len() {
                4 => dispatch!(level, s => {
                    compare_group::<_, A, 4>(s, sampler, group, band, chunks, out)
                }),
                3 => dispatch!(level, s => {
                    compare_group::<_, A, 3>(s, sampler, group, band, chunks, out)
                }),
                2 => dispatch!(level, s => {
                    compare_group::<_, A, 2>(s, sampler, group, band, chunks, out)
                }),
                _ => dispatch!(level, s => {
                    compare_group::<_, A, 1>(s, sampler, group, band, chunks, out)
                }),
            }
        }
    }

    /// As `compare_with_centre`, for any other reference. Both buffers are scratch space.
    #[inline(never)]
    pub fn compare_with_reference<A: Sampler>(
        &mut self,
        level: Level,
        (sampler, reference): (&A, Reference),
        thresholds: &[CompiledThreshold<A::Pixel>],
        band: &Band<A::Pixel>,
        (neighbour_buffer, scratch_buffer): (
            &mut NeighbourBuffer<A::Pixel>,
            &mut Vec<Aligned<A::Pixel>>,
        ),
        chunks: &[PixelChunk],
    ) {
        scratch_buffer.resize(2 * self.points, Aligned([A::Pixel::default(); CHUNK_LEN]));
        dispatch!(level, simd => for (slot, &chunk) in (0..SLOT_COUNT).zip(chunks) {
            let ring = sampler.neighbours(simd, band, chunk, neighbour_buffer);
            let outputs = thresholds.iter().zip(self.words.chunks_exact_mut(self.points));
            if reference.is_average() {
                compare_with_average(simd, reference, &ring, scratch_buffer, outputs, slot);
            } else {
                compare_with_partners(simd, reference, &ring, scratch_buffer, outputs, slot);
            }
        });
    }
}

#[inline(always)]
fn compare_group<S: Simd, A: Sampler, const THRESHOLDS: usize>(
    simd: S,
    sampler: &A,
    thresholds: &[CompiledThreshold<A::Pixel>],
    band: &Band<A::Pixel>,
    chunks: &[PixelChunk],
    out: &mut [Word],
) {
    let points = sampler.points();
    let lanes = Vector::<A, S>::LEN;
    let mut words_by_threshold = out.chunks_exact_mut(points);
    let mut out: [&mut [Word]; THRESHOLDS] = std::array::from_fn(|_| {
        &mut words_by_threshold.next().expect("words for each threshold")[..points]
    });
    let mut bounds = [Aligned([A::Pixel::default(); CHUNK_LEN]); THRESHOLDS];
    for (slot, &chunk) in (0..SLOT_COUNT).zip(chunks) {
        let centres = &Aligned(*band.chunk_at(band.index(chunk))).0;
        let mut all_pass = [0; THRESHOLDS];
        for index in 0..THRESHOLDS {
            all_pass[index] = Pixel::compute_bounds(
                simd,
                &thresholds[index].parameters,
                centres,
                &mut bounds[index].0,
            );
        }
        #[expect(clippy::needless_range_loop, reason = "it indexes each threshold's words")]
        for point in 0..points {
            let tap = sampler.tap(band, chunk, point);
            for register in 0..CHUNK_LEN / lanes {
                let lane = register * lanes;
                let value = A::read(tap, lane, load(simd, centres, lane));
                for index in 0..THRESHOLDS {
                    let bits = value.simd_le(load(simd, &bounds[index].0, lane)).to_bitmask();
                    let bytes = bytemuck::bytes_of_mut(&mut out[index][point].0[slot]);
                    bytes[lane / 8..][..lanes / 8]
                        .copy_from_slice(&bits.to_le_bytes()[..lanes / 8]);
                }
            }
        }
        for (words, all_pass) in out.iter_mut().zip(all_pass) {
            if all_pass != 0 {
                words.iter_mut().for_each(|word| word.0[slot] &= !all_pass);
            }
        }
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "bit planes are written a byte at a time");
