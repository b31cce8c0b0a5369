# shellcheck shell=bash
# Prepares cargo: the toolchain, and one RocksDB build that every profile links.

build_rocksdb() {
  say "Building RocksDB, once for this machine. On two cores this takes about 7 minutes."
  # Each compiler takes up to 2 GiB.
  local compiler=${CXX:-c++} jobs
  jobs=$(awk '/^MemAvailable/ { print int($2 / 2^21) }' /proc/meminfo)
  jobs=$((jobs < 1 ? 1 : jobs < $(nproc) ? jobs : $(nproc)))
  cd "$ROOT" || return
  REAL_CXX=$compiler CXX=$ROOT/scripts/lib/rocksdb-compiler cargo build --locked --release \
    --jobs "${CARGO_BUILD_JOBS:-$jobs}" -p librocksdb-sys --target-dir "$1/target"
  cp "$1"/target/release/build/librocksdb-sys-*/out/librocksdb.a "$1"
  rm -rf "$1/target"
}

prepare_rust() {
  have cargo || die "missing: Rust 1.95 or later. Install it from https://rustup.rs"
  need c++ g++
  need make make
  compgen -G '/usr/lib/llvm-*/lib/libclang.so*' >/dev/null || [ -n "${LIBCLANG_PATH:-}" ] ||
    install_packages libclang-dev

  # A caller may point at a prebuilt library of the same version instead.
  [ -n "${ROCKSDB_LIB_DIR:-}" ] && return
  local key
  key=$({
    grep -A1 '^name = "librocksdb-sys"' "$ROOT/Cargo.lock"
    grep '^rocksdb = ' "$ROOT/Cargo.toml"
    grep 'target-cpu' "$ROOT/.cargo/config.toml"
    cat "$ROOT/scripts/lib/rocksdb-compiler"
    c++ --version
  } | cache_key)
  cached "$CACHE/rocksdb-$key" build_rocksdb
  export ROCKSDB_LIB_DIR=$CACHE/rocksdb-$key ROCKSDB_STATIC=1
}
