//! A small model that reads skims: each zone's accessibility, and a few trips' round-trip times.
//!
//! `cargo run --release --example gravity -- skims.fmx SOV_TIME__AM`

use arrowmatrix::{Error, Matrix, Result};

/// How quickly a destination's pull fades with the minutes to reach it.
const DECAY: f32 = 0.08;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [path, time] = &args[..] else { return Err(Error::invalid("usage: gravity FILE TABLE")) };
    let skims = Matrix::open(path)?;
    let destinations: Vec<usize> = (0..skims.shape()[skims.shape().len() - 1]).collect();

    let mut most_accessible = (0, 0.0);
    for origin in 0..skims.shape()[0] {
        // The one origin applies to every destination.
        let minutes: Vec<f32> = skims.get_rc(time, (origin, &destinations))?;
        let access: f32 = minutes.iter().map(|minutes| (-DECAY * minutes).exp()).sum();
        if access > most_accessible.1 {
            most_accessible = (origin, access);
        }
    }
    let (centre, access) = most_accessible;
    println!("The zone at position {centre} is the most accessible, at {access:.1}.");

    // Cells are located once, and serve any table in both directions.
    let commutes = skims.locate((&destinations, centre))?;
    let there = skims.take::<f64>(time, &commutes)?;
    let back = skims.take::<f64>(time, &commutes.transposed()?)?;
    let mean = there.iter().chain(&back).sum::<f64>() / commutes.len() as f64;
    println!("The mean round trip to it takes {mean:.1} minutes.");
    Ok(())
}
