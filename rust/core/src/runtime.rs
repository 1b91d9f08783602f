//! Runtime settings of the kernels: the instruction set and the thread pool.

use crate::{Error, Result};
use fearless_simd::{Level, Simd};
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::{Arc, Mutex, PoisonError};

/// The back ends that this processor supports, fastest first.
pub fn backends() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    let mut supported = Vec::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        supported.extend(best.as_avx512().map(|_| ("avx512", best)));
        supported.extend(best.as_avx2().map(|simd| ("avx2", simd.level())));
        supported.extend(best.as_sse4_2().map(|simd| ("sse4.2", simd.level())));
    }
    #[cfg(target_arch = "aarch64")]
    supported.extend(best.as_neon().map(|simd| ("neon", simd.level())));
    supported.push(("portable", Level::baseline()));
    supported
}

#[derive(Clone, Copy, Debug)]
pub struct Runtime {
    pub(crate) level: Level,
    threads: usize,
}

impl Runtime {
    /// `backend` defaults to the fastest one that this processor supports.
    pub fn new(threads: usize, backend: Option<&str>) -> Result<Self> {
        let level = match backend {
            None => Level::new(),
            Some(requested) => {
                let (names, levels): (Vec<_>, Vec<_>) = backends().into_iter().unzip();
                let index = names.iter().position(|name| *name == requested);
                levels[index.ok_or_else(|| {
                    let names = names.join(", ");
                    Error(format!(
                        "This processor has no SIMD back end '{requested}'. Choose one of: {names}."
                    ))
                })?]
            }
        };
        let threads = threads.max(1);
        Ok(Self { level, threads })
    }

    /// Returns this runtime with at most as many threads as `pixel_count` pixels can keep busy.
    pub(crate) fn limit_threads(self, pixel_count: usize) -> Self {
        let threads = self.threads.min(1 + pixel_count / 32_768);
        Self { threads, ..self }
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Runs each of `jobs` on the next idle thread. Returns each thread's state, which `init_state`
    /// creates.
    pub(crate) fn run_jobs<J: Send, T: Send>(
        &self,
        jobs: impl ExactSizeIterator<Item = J> + Send,
        init_state: impl Fn() -> T + Sync,
        process_job: impl Fn(&mut T, J) + Sync,
    ) -> Vec<T> {
        let threads = self.threads.min(jobs.len());
        let queue = Mutex::new(jobs);
        let next_job = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain_queue = || {
            let mut state = init_state();
            while let Some(job) = next_job() {
                process_job(&mut state, job);
            }
            state
        };
        let Some(pool) = (threads > 1).then(|| get_thread_pool(threads - 1)).flatten() else {
            return vec![drain_queue()];
        };
        let mut states: Vec<Option<T>> = (0..threads).map(|_| None).collect();
        let (caller_state, worker_states) = states.split_at_mut(1);
        pool.in_place_scope(|scope| {
            for state in worker_states {
                scope.spawn(|_| *state = Some(drain_queue()));
            }
            caller_state[0] = Some(drain_queue());
        });
        states.into_iter().flatten().collect()
    }
}

/// Returns a pool of at least `size` threads. It is keyed by process id, because threads do not
/// survive `fork`.
fn get_thread_pool(size: usize) -> Option<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let mut cached = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    match cached.as_ref() {
        // Dropping an inherited pool would signal threads that do not exist in this process.
        Some((owner_id, _)) if *owner_id != process => std::mem::forget(cached.take()),
        Some((_, pool)) if pool.current_num_threads() >= size => return Some(pool.clone()),
        _ => {}
    }
    let pool = Arc::new(ThreadPoolBuilder::new().num_threads(size).build().ok()?);
    *cached = Some((process, pool.clone()));
    Some(pool)
}
