//! The mask's bounding box, padded, and transposed if necessary so that its rows are the shorter
//! side.

use crate::Result;
use crate::error::ensure;
use fearless_simd::{Level, dispatch};
use ndarray::{ArrayView1, ArrayView2, Axis, s};
use std::ops::Range;

/// The number of pixels per load in the pair sums. The layout has this much padding at its end.
pub(super) const LANES: usize = 8;

#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    pub x: u16,
    pub y: u16,
}

/// Consecutive mask pixels in one row.
pub(super) struct Span {
    pub y: usize,
    pub columns: Range<usize>,
}

pub(super) struct Window {
    rows: Range<usize>,
    columns: Range<usize>,
    pub width: usize,
    pub height: usize,
    /// Adjacent rows overlap in their padding: the right margin of one is the left margin of the
    /// next.
    pub stride: usize,
    pub r_max: usize,
    /// The mask as spans in row-major order. `area` is its pixel count.
    pub spans: Vec<Span>,
    pub area: usize,
    /// For each pixel, the largest r up to `r_max` for which every pixel within r is in the mask.
    pub depth: Vec<u8>,
}

fn find_extent(mask: ArrayView2<u8>, axis: usize) -> Option<Range<usize>> {
    let is_occupied = |line: ArrayView1<u8>| line.fold(0, |any, &inside| any | inside) != 0;
    let first = mask.axis_iter(Axis(axis)).position(is_occupied)?;
    Some(first..mask.axis_iter(Axis(axis)).rposition(is_occupied)? + 1)
}

impl Window {
    pub fn new(mask: ArrayView2<u8>, r_max: usize, level: Level) -> Result<Self> {
        let (rows, columns) = find_extent(mask, 0).zip(find_extent(mask, 1)).unwrap_or_default();
        ensure!(!rows.is_empty(), "The mask is empty. Select at least one pixel.");
        let (width, height) = (rows.len().min(columns.len()), rows.len().max(columns.len()));
        ensure!(
            height <= usize::from(u16::MAX),
            "The mask's longer side is {height} pixels; expected at most 65535. Downsample it."
        );
        let mut window = Self {
            rows,
            columns,
            width,
            height,
            stride: width + r_max,
            r_max,
            spans: Vec::new(),
            area: 0,
            depth: Vec::new(),
        };
        ensure!(
            window.len() <= u32::MAX as usize,
            "The padded mask has {} pixels; expected at most {}. Downsample the image.",
            window.len(),
            u32::MAX
        );
        let mut inside = vec![0; window.len()];
        for (y, row) in window.crop(mask).outer_iter().enumerate() {
            let start = window.index(Point { x: 0, y: y as u16 });
            row.assign_to(&mut inside[start..start + width]);
            let (line, mut x) = (&inside[start..start + width], 0);
            while let Some(gap) = line[x..].iter().position(|&pixel| pixel != 0) {
                let tail = &line[x + gap..];
                // `contains` is vectorised, and a span often extends to the end of the row.
                let len = match tail.contains(&0) {
                    true => tail.iter().take_while(|&&pixel| pixel != 0).count(),
                    false => tail.len(),
                };
                window.spans.push(Span { y, columns: x + gap..x + gap + len });
                window.area += len;
                x += gap + len;
            }
        }
        window.depth = dispatch!(level, _ => compute_depths(inside, window.stride, r_max));
        Ok(window)
    }

    /// The length of an array in the padded layout.
    pub fn len(&self) -> usize {
        (self.height + 2 * self.r_max + 1) * self.stride + LANES
    }

    #[inline(always)]
    pub fn index(&self, point: Point) -> usize {
        (usize::from(point.y) + self.r_max) * self.stride + usize::from(point.x) + self.r_max
    }

    fn crop<'a, T>(&self, array: ArrayView2<'a, T>) -> ArrayView2<'a, T> {
        let cropped = array.slice_move(s![self.rows.clone(), self.columns.clone()]);
        match self.rows.len() < self.columns.len() {
            true => cropped.reversed_axes(),
            false => cropped,
        }
    }

    /// Calls `visit` for each mask pixel in row-major order, with its value in `array`.
    #[inline(always)]
    pub fn for_each_pixel<T: Copy>(&self, array: ArrayView2<T>, mut visit: impl FnMut(Point, T)) {
        let array = self.crop(array);
        for Span { y, columns } in &self.spans {
            let (row, y) = (array.row(*y), *y as u16);
            for x in columns.clone() {
                visit(Point { x: x as u16, y }, row[x]);
            }
        }
    }
}

/// A disc is inside the mask if each of its columns is, so vertical distances are sufficient.
#[inline(always)]
fn compute_depths(mut vertical_distances: Vec<u8>, stride: usize, r_max: usize) -> Vec<u8> {
    let limit = r_max as u8 + 1;
    for value in &mut vertical_distances {
        *value = if *value == 0 { 0 } else { limit };
    }
    let rows = vertical_distances.len() / stride;
    let downward = (1..rows).map(|row| (row - 1, row));
    for (source, target) in downward.chain((1..rows).rev().map(|row| (row, row - 1))) {
        let lines = [source, target].map(|row| row * stride..(row + 1) * stride);
        let [source, target] = vertical_distances.get_disjoint_mut(lines).expect("two rows");
        for (target, source) in target.iter_mut().zip(source) {
            *target = (*target).min(*source + 1);
        }
    }

    let mut squared_distances = vec![u16::from(limit).pow(2); vertical_distances.len() - 2 * r_max];
    let mut depth = vec![0; vertical_distances.len()];
    for (i, chunk) in squared_distances.chunks_mut(4096).enumerate() {
        for shift in 0..=2 * r_max {
            let horizontal_squared = shift.abs_diff(r_max).pow(2) as u16;
            for (nearest, &vertical) in
                chunk.iter_mut().zip(&vertical_distances[4096 * i + shift..])
            {
                *nearest =
                    (*nearest).min(horizontal_squared + u16::from(vertical) * u16::from(vertical));
            }
        }
        for r in 1..=r_max as u16 {
            for (depth, &nearest) in depth[4096 * i + r_max..].iter_mut().zip(chunk.iter()) {
                *depth += u8::from(nearest > r * r);
            }
        }
    }
    depth
}
