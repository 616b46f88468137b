//! Builds the stand-in for CUDA, and prints its folder for `GRIDLOOM_CUDA_PATH`.

use gridloom_testkit::{Missing, stand_in};

fn main() -> Result<(), String> {
    let folder = stand_in().map_err(|Missing(what)| format!("needs {what}; run scripts/test"))?;
    println!("{}", folder.display());
    Ok(())
}
