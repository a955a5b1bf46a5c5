//! Times `get_rc` on a file's first table against a loop over a copy in memory.
//!
//! It prints the rows, and the median seconds of each. `benchmarks/race.py rust` runs it.

use std::hint::black_box;
use std::time::Instant;

use arrowmatrix::{Error, Matrix, Result};

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).ok_or_else(|| Error::invalid("usage: race FILE"))?;
    let skims = Matrix::open(path)?;
    let (name, zones) = (skims.tables()[0].name(), skims.shape()[0]);
    let copy = skims.get_matrix::<f64>(name)?.to_vec();

    let mut state = 1u64;
    let mut random_zone = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % zones
    };
    for rows in [50, 10_000, 1_000_000, 10_000_000] {
        let [origins, destinations] = [(); 2].map(|()| (0..rows).map(|_| random_zone()).collect::<Vec<_>>());
        let ours = || skims.get_rc::<f64>(name, (&origins, &destinations));
        let peer = || Ok(origins.iter().zip(&destinations).map(|(o, d)| copy[o * zones + d]).collect());
        assert_eq!(ours()?, peer()?);
        let mut turns = [Vec::new(), Vec::new()];
        for _ in 0..11 {
            turns[0].push(seconds(&ours, rows)?);
            turns[1].push(seconds(&peer, rows)?);
        }
        turns.iter_mut().for_each(|turns| turns.sort_by(f64::total_cmp));
        println!("{rows} {} {}", turns[0][5], turns[1][5]);
    }
    Ok(())
}

fn seconds(work: &dyn Fn() -> Result<Vec<f64>>, rows: usize) -> Result<f64> {
    let (repeats, start) = (1 + 1_000_000 / rows, Instant::now());
    for _ in 0..repeats {
        black_box(work()?);
    }
    Ok(start.elapsed().as_secs_f64() / repeats as f64)
}
