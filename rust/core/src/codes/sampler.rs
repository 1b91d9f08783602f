//! Sampling of one neighbour for a chunk of centres.

use super::band::{Band, Border, PixelChunk};
use super::{CHUNK_LEN, Pixel, Ring};
use fearless_simd::{f64x8, prelude::*};
use std::marker::PhantomData;

pub(super) type Vector<A, S> = <<A as Sampler>::Pixel as Pixel>::Vector<S>;

pub(super) trait Sampler: Sync {
    /// The type that the image is converted to.
    type Pixel: Pixel;
    /// The source pixels of one neighbour, for one chunk.
    type Tap<'a>: Copy
    where
        Self: 'a;
    const BORDER: Border = Border::Replicate;

    fn points(&self) -> usize;

    fn tap<'a>(
        &'a self,
        band: &'a Band<Self::Pixel>,
        chunk: PixelChunk,
        point: usize,
    ) -> Self::Tap<'a>;

    /// Reads the neighbours starting at `lane`, converted by [`Pixel::to_operand`].
    fn read<S: Simd>(tap: Self::Tap<'_>, lane: usize, centre: Vector<Self, S>) -> Vector<Self, S>;

    /// Returns the intensities of all neighbours of `chunk`. Interpolated values are written to
    /// `neighbour_buffer`.
    #[inline(always)]
    fn neighbours<'a, S: Simd>(
        &'a self,
        simd: S,
        band: &'a Band<Self::Pixel>,
        chunk: PixelChunk,
        neighbour_buffer: &'a mut NeighbourBuffer<Self::Pixel>,
    ) -> Neighbours<'a, Self::Pixel> {
        let NeighbourBuffer { pixels, offsets } = neighbour_buffer;
        if offsets.is_empty() {
            offsets.extend((0..self.points()).map(|point| point * CHUNK_LEN));
            pixels.resize(self.points() * CHUNK_LEN, Default::default());
        }
        let (centres, lanes) = (band.chunk_at(band.index(chunk)), Vector::<Self, S>::LEN);
        for (point, out) in pixels.as_chunks_mut::<CHUNK_LEN>().0.iter_mut().enumerate() {
            let tap = self.tap(band, chunk, point);
            for (register, out) in out.chunks_exact_mut(lanes).enumerate() {
                let centre = load(simd, centres, register * lanes);
                (centre + Self::read(tap, register * lanes, centre)).store_slice(out);
            }
        }
        Neighbours { centres, pixels, origin: 0, offsets }
    }
}

/// One thread's buffer for [`Sampler::neighbours`]. It is valid for one sampler and one image.
#[derive(Default)]
pub(super) struct NeighbourBuffer<P> {
    pixels: Vec<P>,
    offsets: Vec<usize>,
}

/// A chunk of centres and their neighbours.
pub(super) struct Neighbours<'a, P> {
    pub centres: &'a [P; CHUNK_LEN],
    pixels: &'a [P],
    origin: usize,
    /// The index offset from `origin` to each neighbour's chunk. Negative offsets wrap around.
    pub offsets: &'a [usize],
}

impl<'a, P> Neighbours<'a, P> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    #[inline(always)]
    pub fn chunk_at(&self, point: usize) -> &'a [P; CHUNK_LEN] {
        self.chunk_at_offset(self.offsets[point])
    }

    #[inline(always)]
    pub fn chunk_at_offset(&self, offset: usize) -> &'a [P; CHUNK_LEN] {
        let chunk = self.pixels[self.origin.wrapping_add(offset)..].first_chunk();
        chunk.expect("the margin covers the ring")
    }
}

#[inline(always)]
pub(super) fn load<S: Simd, P: Pixel>(
    simd: S,
    chunk: &[P; CHUNK_LEN],
    lane: usize,
) -> P::Vector<S> {
    P::Vector::from_slice(simd, &chunk[lane..lane + P::Vector::<S>::LEN])
}

/// Returns each neighbour's offset, rounded down on both axes.
pub(super) fn floor_offsets(ring: &Ring) -> Vec<[isize; 2]> {
    let floor = |offset: &[f64; 2]| offset.map(|v| v.floor() as isize);
    ring.offsets.iter().map(floor).collect()
}

/// Returns the four pixels around a neighbour: top left, top right, bottom left, bottom right.
#[inline(always)]
pub(super) fn load_corners(
    band: &Band<f64>,
    chunk: PixelChunk,
    offset: [isize; 2],
) -> [&[f64; CHUNK_LEN]; 4] {
    let top = band.offset_index(band.index(chunk), offset);
    let bottom = top + band.stride;
    [band.chunk_at(top), band.chunk_at(top + 1), band.chunk_at(bottom), band.chunk_at(bottom + 1)]
}

pub(super) struct Nearest<P>(Vec<[isize; 2]>, PhantomData<P>);

impl<P> Nearest<P> {
    pub fn new(ring: &Ring) -> Self {
        Self(floor_offsets(ring), PhantomData)
    }
}

impl<P: Pixel> Sampler for Nearest<P> {
    type Pixel = P;
    type Tap<'a> = &'a [P; CHUNK_LEN];

    #[inline(always)]
    fn points(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn tap<'a>(&'a self, band: &'a Band<P>, chunk: PixelChunk, point: usize) -> &'a [P; CHUNK_LEN] {
        band.chunk_at(band.offset_index(band.index(chunk), self.0[point]))
    }

    #[inline(always)]
    fn read<S: Simd>(tap: &[P; CHUNK_LEN], lane: usize, centre: P::Vector<S>) -> P::Vector<S> {
        P::to_operand(load(centre.token(), tap, lane), centre)
    }

    #[inline(always)]
    fn neighbours<'a, S: Simd>(
        &'a self,
        _: S,
        band: &'a Band<P>,
        chunk: PixelChunk,
        NeighbourBuffer { offsets, .. }: &'a mut NeighbourBuffer<P>,
    ) -> Neighbours<'a, P> {
        if offsets.is_empty() {
            offsets.extend(self.0.iter().map(|&offset| band.offset_index(0, offset)));
        }
        let origin = band.index(chunk);
        Neighbours { centres: band.chunk_at(origin), pixels: &band.pixels, origin, offsets }
    }
}

/// Interpolates differences, not intensities, so that a constant region gives exactly zero and the
/// codes of an integer image are invariant to an added constant.
pub(super) struct Bilinear {
    offsets: Vec<[isize; 2]>,
    weights: Vec<[f64; 4]>,
}

impl Bilinear {
    pub fn new(ring: &Ring) -> Self {
        let compute_weights = |offset: &[f64; 2]| {
            let [right, down] = offset.map(|v| v - v.floor());
            let [left, up] = offset.map(|v| v.floor() + 1.0 - v);
            [left * up, right * up, left * down, right * down]
        };
        Self {
            offsets: floor_offsets(ring),
            weights: ring.offsets.iter().map(compute_weights).collect(),
        }
    }
}

impl Sampler for Bilinear {
    type Pixel = f64;
    type Tap<'a> = ([&'a [f64; CHUNK_LEN]; 4], [f64; 4]);

    #[inline(always)]
    fn points(&self) -> usize {
        self.offsets.len()
    }

    #[inline(always)]
    fn tap<'a>(&'a self, band: &'a Band<f64>, chunk: PixelChunk, point: usize) -> Self::Tap<'a> {
        (load_corners(band, chunk, self.offsets[point]), self.weights[point])
    }

    #[inline(always)]
    fn read<S: Simd>((corners, weights): Self::Tap<'_>, lane: usize, centre: f64x8<S>) -> f64x8<S> {
        let simd = centre.token();
        let mut sum = (load(simd, corners[0], lane) - centre) * weights[0];
        for corner in 1..4 {
            sum += (load(simd, corners[corner], lane) - centre) * weights[corner];
        }
        sum
    }
}
