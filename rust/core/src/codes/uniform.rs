//! riu2 and riu4 as bitwise operations on bit planes.

use super::comparisons::Plane;
use super::{SLOT_COUNT, Word};
use fearless_simd::{Level, dispatch, prelude::*};

/// Returns the number of bins of riu2, or of riu4: ⌈(P² + 11) / 4⌉ in Li et al. 2022.
pub fn count_uniform_bins(points: usize, riu4: bool) -> usize {
    let pairs = (1..points).map(|x| points.saturating_sub(2 * x + 1));
    points + 2 + if riu4 { pairs.sum() } else { 0 }
}

/// Assigns the pixels of a plane to riu2 or riu4 bins.
pub(super) struct UniformMapper {
    riu4: bool,
    /// For each n, a bit mask of the pixels with n ones.
    by_popcount: Vec<Word>,
    /// For each n, a bit mask of the pixels whose first run of ones has length n.
    by_first_run: Vec<Word>,
}

/// Records the pixels of a bin. `pixels(slot)` returns the register of bits that starts at `slot`.
trait BinRecorder {
    fn record<S: Simd>(simd: S, bin: &mut Word, pixels: impl Fn(usize) -> S::u64s);
}

/// Records a bin's count, per lane.
struct CountRecorder;

impl BinRecorder for CountRecorder {
    #[inline(always)]
    fn record<S: Simd>(simd: S, bin: &mut Word, pixels: impl Fn(usize) -> S::u64s) {
        let mut sum = bin.load(simd, 0);
        for slot in (0..SLOT_COUNT).step_by(S::u64s::LEN) {
            sum += pixels(slot).count_ones();
        }
        bin.store::<S>(0, sum);
    }
}

/// Records a bin's bit mask.
struct MaskRecorder;

impl BinRecorder for MaskRecorder {
    #[inline(always)]
    fn record<S: Simd>(_: S, bin: &mut Word, pixels: impl Fn(usize) -> S::u64s) {
        for slot in (0..SLOT_COUNT).step_by(S::u64s::LEN) {
            bin.store::<S>(slot, pixels(slot));
        }
    }
}

impl UniformMapper {
    pub fn new(points: usize, riu4: bool) -> Self {
        let words = vec![Word::ZERO; (points + 1).next_multiple_of(4)];
        Self { riu4, by_popcount: words.clone(), by_first_run: words }
    }

    /// Adds the pixels in `active_mask` to `counts`. A bin's count is the sum of its word's lanes.
    pub fn add_counts(
        &mut self,
        level: Level,
        plane: Plane,
        active_mask: &Word,
        counts: &mut [Word],
    ) {
        self.classify_pixels::<CountRecorder>(level, plane, active_mask, counts);
    }

    /// Writes the binary digits of each pixel's bin to `out`, least significant first. `bin_masks`
    /// has one word per bin.
    pub fn write_bin_digits(
        &mut self,
        level: Level,
        plane: Plane,
        bin_masks: &mut [Word],
        out: &mut [Word],
    ) {
        self.classify_pixels::<MaskRecorder>(level, plane, &Word::ONES, bin_masks);
        dispatch!(level, simd => convert_masks_to_digits(simd, bin_masks, out));
    }

    fn classify_pixels<B: BinRecorder>(
        &mut self,
        level: Level,
        plane: Plane,
        active_mask: &Word,
        bins: &mut [Word],
    ) {
        // Counters use the fewest binary digits that the number of neighbours requires.
        let (uniform, last_bin) = match (plane.points(), self.riu4) {
            (..16, true) => {
                dispatch!(level, s => self.count_runs::<_, 4, true>(s, plane, active_mask))
            }
            (..16, false) => {
                dispatch!(level, s => self.count_runs::<_, 4, false>(s, plane, active_mask))
            }
            (..32, true) => {
                dispatch!(level, s => self.count_runs::<_, 5, true>(s, plane, active_mask))
            }
            (..32, false) => {
                dispatch!(level, s => self.count_runs::<_, 5, false>(s, plane, active_mask))
            }
            (_, true) => {
                dispatch!(level, s => self.count_runs::<_, 8, true>(s, plane, active_mask))
            }
            (_, false) => {
                dispatch!(level, s => self.count_runs::<_, 8, false>(s, plane, active_mask))
            }
        };
        dispatch!(level, s => {
            self.assign_bins::<_, B>(s, plane.points(), &uniform, &last_bin, bins)
        });
    }

    /// Records the pixels of each bin in `bins`.
    #[inline(always)]
    fn assign_bins<S: Simd, B: BinRecorder>(
        &self,
        simd: S,
        points: usize,
        uniform: &Word,
        last_bin: &Word,
        bins: &mut [Word],
    ) {
        let (single_run_bins, mut bins) = bins.split_at_mut(points + 1);
        for (bin, ones) in single_run_bins.iter_mut().zip(&self.by_popcount) {
            B::record(
                simd,
                bin,
                #[inline(always)]
                |slot| ones.load(simd, slot) & uniform.load(simd, slot),
            );
        }
        for short_length in 1..if self.riu4 { points / 2 } else { 0 } {
            let (totals, is_short) =
                (&self.by_popcount[2 * short_length..points - 1], self.by_first_run[short_length]);
            let pairs;
            (pairs, bins) = bins.split_at_mut(totals.len());
            for ((bin, total), is_long) in
                pairs.iter_mut().zip(totals).zip(&self.by_first_run[short_length..])
            {
                B::record(
                    simd,
                    bin,
                    #[inline(always)]
                    |slot| {
                        total.load(simd, slot)
                            & (is_short.load(simd, slot) | is_long.load(simd, slot))
                    },
                );
            }
        }
        B::record(
            simd,
            &mut bins[0],
            #[inline(always)]
            |slot| last_bin.load(simd, slot),
        );
    }

    /// Fills `by_popcount` and `by_first_run`. Returns the masks of the uniform pixels and of the
    /// last bin.
    #[inline(always)]
    fn count_runs<S: Simd, const DIGITS: usize, const RIU4: bool>(
        &mut self,
        simd: S,
        plane: Plane,
        active_mask: &Word,
    ) -> (Word, Word) {
        let (mut uniform, mut last_bin) = (Word::ZERO, Word::ZERO);
        let points = plane.points();
        let zero = S::u64s::splat(simd, 0);
        for register in 0..SLOT_COUNT / S::u64s::LEN {
            let slot = register * S::u64s::LEN;
            let (mut ones, mut first_run) = ([zero; DIGITS], [zero; DIGITS]);
            // The pixels in which at least one, two and three runs of ones have started.
            let mut started = [zero; 3];
            let mut previous = plane.bits(simd, points - 1, slot);
            for pair in 0..points.div_ceil(2) {
                let a = plane.bits(simd, 2 * pair, slot);
                let b = match 2 * pair + 1 < points {
                    true => plane.bits(simd, 2 * pair + 1, slot),
                    false => zero,
                };
                // At most one of two adjacent neighbours starts a run.
                let start = (a & !previous) | (b & !a);
                let in_first = a & started[0] & previous & !started[1];
                let starts_first_run = start & !started[0];
                started[2] |= started[1] & start;
                started[1] |= started[0] & start;
                started[0] |= start;
                add_bits::<S, DIGITS>(&mut ones, a, b);
                if RIU4 {
                    // With two runs, the one that starts first cannot wrap around the end of the
                    // ring.
                    let b_in_first = b & started[0] & !started[1];
                    add_bits::<S, DIGITS>(
                        &mut first_run,
                        in_first | (a & starts_first_run),
                        b_in_first,
                    );
                }
                previous = b;
            }

            let active_mask = active_mask.load(simd, slot);
            uniform.store::<S>(slot, !started[1]);
            last_bin.store::<S>(slot, active_mask & started[if RIU4 { 2 } else { 1 }]);
            decode_counter::<S, DIGITS>(&ones, active_mask, &mut self.by_popcount, slot);
            if RIU4 {
                decode_counter::<S, DIGITS>(
                    &first_run,
                    started[1] & !started[2],
                    &mut self.by_first_run,
                    slot,
                );
            }
        }
        (uniform, last_bin)
    }
}

/// Adds two bits to a binary counter in every pixel.
#[inline(always)]
fn add_bits<S: Simd, const DIGITS: usize>(counter: &mut [S::u64s; DIGITS], a: S::u64s, b: S::u64s) {
    let mut carry = (a & b) | (counter[0] & (a ^ b));
    counter[0] ^= a ^ b;
    for digit in &mut counter[1..] {
        (*digit, carry) = (*digit ^ carry, *digit & carry);
    }
}

/// Writes to `out[n]` the pixels of `selection` whose `counter` equals n.
#[inline(always)]
fn decode_counter<S: Simd, const DIGITS: usize>(
    counter: &[S::u64s; DIGITS],
    selection: S::u64s,
    out: &mut [Word],
    slot: usize,
) {
    let [one, two] = [counter[0], counter[1]];
    let low = [!one & !two, one & !two, !one & two, one & two];
    for (high, words) in out.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let mut equal = selection;
        for (i, &digit) in counter[2..].iter().enumerate() {
            equal &= if high >> i & 1 == 1 { digit } else { !digit };
        }
        for (word, low) in words.iter_mut().zip(low) {
            word.store::<S>(slot, equal & low);
        }
    }
}

/// Converts one word per bin to one word per binary digit, by repeatedly merging adjacent bins.
#[inline(always)]
fn convert_masks_to_digits<S: Simd>(simd: S, bin_masks: &mut [Word], digits: &mut [Word]) {
    for register in 0..SLOT_COUNT / S::u64s::LEN {
        let slot = register * S::u64s::LEN;
        let mut bins = bin_masks.len();
        for digit in digits.iter_mut() {
            let mut odd_bins = S::u64s::splat(simd, 0);
            for pair in 0..bins / 2 {
                let odd = bin_masks[2 * pair + 1].load(simd, slot);
                odd_bins |= odd;
                let merged = bin_masks[2 * pair].load(simd, slot) | odd;
                bin_masks[pair].store::<S>(slot, merged);
            }
            let last = bin_masks[bins - 1].load(simd, slot);
            if bins % 2 == 1 {
                bin_masks[bins / 2].store::<S>(slot, last);
            }
            digit.store::<S>(slot, odd_bins);
            bins = bins.div_ceil(2);
        }
    }
}
