mod admin;
mod classic;
mod consumer;
mod migration;
mod random;
mod rig;
mod script;
mod staged;
