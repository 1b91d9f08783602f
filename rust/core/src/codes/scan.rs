//! Iteration over an image in bands of rows and chunks of pixels.

use super::band::{Band, PixelChunk};
use super::sampler::{NeighbourBuffer, Sampler};
use super::{CHUNK_LEN, Pixel, Ring};
use crate::error::{check_mask_shape, ensure};
use crate::{Result, Runtime};
use fearless_simd::{dispatch, prelude::*, u8x64};
use ndarray::ArrayView2;
use std::ops::Range;

pub(super) struct BandScanner<'a, T> {
    pub image: ArrayView2<'a, T>,
    mask: Option<ArrayView2<'a, u8>>,
    margin: [usize; 2],
    /// The number of rows in a band.
    pub band_height: usize,
    pub runtime: Runtime,
}

/// One thread's copy of a band, and its chunks that have an active centre.
pub(super) struct BandBuffer<P> {
    pub band: Band<P>,
    pub active_chunks: Vec<PixelChunk>,
    pub neighbour_buffer: NeighbourBuffer<P>,
    mask_row: Vec<u8>,
}

impl<'a, T: Pixel> BandScanner<'a, T> {
    pub fn new<'i: 'a, 'm: 'a>(
        image: ArrayView2<'i, T>,
        mask: Option<ArrayView2<'m, u8>>,
        ring: &Ring,
        runtime: Runtime,
    ) -> Result<Self> {
        ensure!(
            !image.is_empty(),
            "The image has shape {:?}; expected at least one pixel.",
            image.dim()
        );
        check_mask_shape(mask, image.dim())?;
        let margin = [0, 1].map(|axis| {
            let distances = ring.offsets.iter().map(|o| o[axis].abs() as usize + 1);
            distances.max().unwrap_or(0)
        });
        Ok(Self {
            image: image.reborrow(),
            mask: mask.map(|mask| mask.reborrow()),
            margin,
            band_height: (4 * margin[1]).max(32).max(16_384 / image.ncols()),
            runtime: runtime.limit_threads(image.len()),
        })
    }

    pub fn bands(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<T> {
        let (height, band_height) = (self.image.nrows(), self.band_height);
        (0..height.div_ceil(band_height))
            .map(move |i| i * band_height..height.min((i + 1) * band_height))
    }

    pub fn create_band_buffer<P: Pixel>(&self) -> BandBuffer<P> {
        let width = self.image.ncols();
        let mut mask_row = vec![1; width];
        mask_row.resize(width.next_multiple_of(CHUNK_LEN), 0);
        BandBuffer {
            band: Band::new(width, self.margin),
            active_chunks: Vec::new(),
            neighbour_buffer: NeighbourBuffer::default(),
            mask_row,
        }
    }

    pub fn load_band<A: Sampler>(&self, buffer: &mut BandBuffer<A::Pixel>, rows: Range<usize>)
    where
        T: Into<A::Pixel>,
    {
        let level = self.runtime.level;
        buffer.active_chunks.clear();
        for row in rows.clone() {
            if let Some(mask) = self.mask {
                let interior = &mut buffer.mask_row[..mask.ncols()];
                mask.row(row).assign_to(interior);
            }
            dispatch!(level, simd => {
                find_active_chunks(simd, &buffer.mask_row, row, &mut buffer.active_chunks)
            });
        }
        if !buffer.active_chunks.is_empty() {
            dispatch!(level, _ => buffer.band.fill(self.image, rows, A::BORDER));
        }
    }
}

#[inline(always)]
fn find_active_chunks<S: Simd>(simd: S, mask_row: &[u8], row: usize, chunks: &mut Vec<PixelChunk>) {
    for (i, mask_chunk) in mask_row.as_chunks::<CHUNK_LEN>().0.iter().enumerate() {
        let active_mask = u8x64::from_slice(simd, mask_chunk).simd_ne(0).to_bitmask();
        if active_mask != 0 {
            let column = i * CHUNK_LEN;
            chunks.push(PixelChunk { row, column, active_mask });
        }
    }
}
