//! Each kernel against a reference implementation, on every back end of this processor. The Python
//! tests cover more cases; these also run without Python, for example under an emulator.

use mammotex_core::codes::{Encoding, Mapping, Operator, Pixel, Reference, Ring, Threshold};
use mammotex_core::{Runtime, backends, spatial, svm};
use ndarray::{Array2, Axis, array};

fn list_runtimes() -> impl Iterator<Item = Runtime> {
    let names = backends().into_iter().map(|(name, _)| name);
    names.flat_map(|name| [1, 3].map(|threads| Runtime::new(threads, Some(name)).unwrap()))
}

fn generate_noise(shape: (usize, usize), levels: u64) -> Array2<u8> {
    let mut state = 1u64;
    Array2::from_shape_simple_fn(shape, || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((state >> 33) % levels) as u8
    })
}

const OFFSETS: [[isize; 2]; 8] =
    [[2, 0], [1, -1], [0, -3], [-1, -1], [-2, 0], [-1, 1], [0, 3], [1, 1]];

fn make_ring() -> Ring {
    Ring {
        offsets: OFFSETS.iter().map(|offset| offset.map(|v| v as f64)).collect(),
        bilinear: false,
        reference: Reference::Centre,
    }
}

/// Two planes: 5 <= d < 12, and d < -5.
fn make_encoding() -> Encoding {
    let thresholds =
        [5.0, 12.0, -5.0].map(|numerator| Threshold { numerator, denominator: 1.0, strict: false });
    Encoding {
        thresholds: thresholds.into(),
        planes: vec![vec![(Some(0), Some(1))], vec![(None, Some(2))]],
        relative: false,
    }
}

fn compute_patterns(image: &Array2<u8>) -> Vec<u8> {
    let clamp_coordinate = |coordinate: usize, offset, axis| {
        coordinate.saturating_add_signed(offset).min(image.len_of(axis) - 1)
    };
    let compute_plane = |interval: std::ops::Range<i32>| {
        image.indexed_iter().map(move |((y, x), &centre)| {
            let bit = |(p, &[dx, dy]): (usize, &[isize; 2])| {
                let neighbour =
                    image[[clamp_coordinate(y, dy, Axis(0)), clamp_coordinate(x, dx, Axis(1))]];
                u8::from(interval.contains(&(i32::from(neighbour) - i32::from(centre)))) << p
            };
            OFFSETS.iter().enumerate().map(bit).sum()
        })
    };
    compute_plane(5..12).chain(compute_plane(-999..-5)).collect()
}

fn map_riu2(pattern: u8) -> usize {
    let is_uniform = (pattern ^ pattern.rotate_left(1)).count_ones() <= 2;
    if is_uniform { pattern.count_ones() as usize } else { 9 }
}

fn check_codes<T: Pixel>() {
    let (ring, encoding) = (&make_ring(), &make_encoding());
    for shape in [(1, 1), (2, 63), (5, 65), (200, 190)] {
        let (image, mask) = (generate_noise(shape, 30), generate_noise(shape, 3));
        let expected = compute_patterns(&image);
        let mut expected_counts = [0; 20];
        for (i, (&pattern, &inside)) in expected.iter().zip(mask.iter().cycle()).enumerate() {
            expected_counts[i / image.len() * 10 + map_riu2(pattern)] += i64::from(inside != 0);
        }
        let image = image.mapv(T::from);
        for runtime in list_runtimes() {
            let (mut codes, mut counts) = (vec![0u8; expected.len()], [0; 20]);
            let operator = |mapping| Operator { ring, encoding, mapping };
            operator(Mapping::Bits).encode(image.view(), &mut codes, runtime).unwrap();
            assert_eq!(codes, expected, "{runtime:?}");
            let uniform = operator(Mapping::Riu2);
            uniform.add_histogram(image.view(), Some(mask.view()), &mut counts, runtime).unwrap();
            assert_eq!(counts, expected_counts, "{runtime:?}");
        }
    }
}

#[test]
fn codes_and_histograms_match_reference_for_every_pixel_type() {
    check_codes::<u8>();
    check_codes::<u16>();
    check_codes::<f32>();
    check_codes::<f64>();
}

#[test]
fn encode_rejects_table_of_wrong_size() {
    let operator =
        Operator { ring: &make_ring(), encoding: &make_encoding(), mapping: Mapping::Table(&[0]) };
    let runtime = Runtime::new(1, None).unwrap();
    let error =
        operator.encode(generate_noise((1, 1), 2).view(), &mut [0u8; 2], runtime).unwrap_err();
    assert!(error.0.contains("1 entries") && error.0.contains("256"), "{error}");
}

#[test]
fn k_inhom_with_constant_intensity_matches_direct_count() {
    let (height, width, r_max) = (30, 75, 4);
    let plane = generate_noise((height, width), 3);
    let count_directly = |code: u8, r: usize| {
        let points: Vec<_> = plane.indexed_iter().filter(|p| *p.1 == code).map(|p| p.0).collect();
        let is_interior =
            |p: &&(usize, usize)| (r..height - r).contains(&p.0) && (r..width - r).contains(&p.1);
        let count_neighbours = |a: &(usize, usize)| {
            let squared_distance =
                |b: &(usize, usize)| a.0.abs_diff(b.0).pow(2) + a.1.abs_diff(b.1).pow(2);
            points.iter().filter(|b| squared_distance(b) <= r * r).count() - 1
        };
        let pairs: Vec<_> = points.iter().filter(is_interior).map(count_neighbours).collect();
        (plane.len() * pairs.iter().sum::<usize>()) as f64 / (points.len() * pairs.len()) as f64
    };
    let (mask, constant_intensity) = (Array2::ones(plane.dim()), Array2::ones(plane.dim()));
    for runtime in list_runtimes() {
        let (planes, mut k) = (plane.view().insert_axis(Axis(0)), vec![0.0; 3 * r_max]);
        spatial::compute_k_inhom(
            planes,
            mask.view(),
            Some(constant_intensity.view()),
            (3, r_max),
            &mut k,
            runtime,
        )
        .unwrap();
        for (i, k) in k.into_iter().enumerate() {
            let expected = count_directly((i / r_max) as u8, i % r_max + 1);
            assert!((k / expected - 1.0).abs() < 1e-6, "{k} is not {expected} on {runtime:?}");
        }
    }
}

#[test]
fn svm_maximises_margin() {
    let x = array![[0.0], [1.0], [3.0], [5.0]];
    for runtime in list_runtimes() {
        let kernel = x.dot(&x.t());
        let fits =
            svm::fit_path(kernel.view(), &[-1.0, -1.0, 1.0, 1.0], &[0.01, 100.0], 1000, runtime);
        let fit = &fits.unwrap()[1];
        let slope: f64 = fit.coefficients.iter().zip(&x).map(|(c, x)| c * x).sum();
        assert!(fit.converged && (slope - 1.0).abs() < 1e-3 && (fit.intercept + 2.0).abs() < 1e-2);
    }
}
