//! A band of image rows, copied with padding so that every neighbour is an unconditional load.

use super::{CHUNK_LEN, Pixel};
use ndarray::ArrayView2;
use std::ops::Range;

/// Up to 64 horizontally adjacent centres.
#[derive(Clone, Copy)]
pub(super) struct PixelChunk {
    pub row: usize,
    pub column: usize,
    /// One bit for each centre that is inside the image and the mask.
    pub active_mask: u64,
}

/// The padding mode outside the image.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Border {
    Replicate,
    Zero,
}

pub(super) struct Band<P> {
    pub pixels: Vec<P>,
    /// The padding on each side, in columns and in rows.
    margin: [usize; 2],
    first_row: usize,
    pub stride: usize,
}

impl<P: Pixel> Band<P> {
    pub fn new(width: usize, margin: [usize; 2]) -> Self {
        Self {
            pixels: Vec::new(),
            margin,
            first_row: 0,
            stride: width.next_multiple_of(CHUNK_LEN) + 2 * margin[0],
        }
    }

    #[inline(always)]
    pub fn fill<T: Copy + Into<P>>(
        &mut self,
        image: ArrayView2<T>,
        rows: Range<usize>,
        border: Border,
    ) {
        let (height, width) = image.dim();
        let [left, above] = self.margin;
        self.first_row = rows.start;
        let size = (rows.len() + 2 * above) * self.stride;
        self.pixels.resize(size, P::default());
        for (i, padded_row) in self.pixels.chunks_exact_mut(self.stride).enumerate() {
            let source_row = (rows.start + i).saturating_sub(above).min(height - 1);
            if border == Border::Zero && source_row + above != rows.start + i {
                padded_row.fill(P::default());
                continue;
            }
            let source = image.row(source_row);
            let interior = &mut padded_row[left..left + width];
            match source.as_slice_memory_order() {
                Some(source_slice) if source.strides()[0] >= 0 => {
                    copy_converted(interior, source_slice.iter())
                }
                Some(source_slice) => copy_converted(interior, source_slice.iter().rev()),
                None => copy_converted(interior, source.iter()),
            }
            if border == Border::Replicate {
                let (first, last) = (interior[0], interior[width - 1]);
                padded_row[..left].fill(first);
                padded_row[left + width..].fill(last);
            }
        }
    }

    /// The index in `pixels` of the first centre of `chunk`.
    #[inline(always)]
    pub fn index(&self, chunk: PixelChunk) -> usize {
        (chunk.row - self.first_row + self.margin[1]) * self.stride + chunk.column + self.margin[0]
    }

    /// The index at `offset` (columns, rows) from `index`.
    #[inline(always)]
    pub fn offset_index(&self, index: usize, offset: [isize; 2]) -> usize {
        index.wrapping_add_signed(offset[1] * self.stride as isize + offset[0])
    }

    #[inline(always)]
    pub fn chunk_at(&self, index: usize) -> &[P; CHUNK_LEN] {
        let chunk = self.pixels[index..].first_chunk();
        chunk.expect("the margin covers the ring")
    }
}

#[inline(always)]
fn copy_converted<'a, T: Copy + Into<P> + 'a, P>(
    padded_row: &mut [P],
    source: impl Iterator<Item = &'a T>,
) {
    for (target, value) in padded_row.iter_mut().zip(source) {
        *target = (*value).into();
    }
}
