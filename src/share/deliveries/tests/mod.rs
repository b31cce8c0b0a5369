mod random;
mod rig;
mod scenarios;
