//! The simulation and the fuzz targets. Only test builds have this module.

mod fuzz;
mod sim;
