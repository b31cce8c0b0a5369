# shellcheck shell=bash
# Builds the last release from its commit, for the test of a rolling upgrade.

RELEASED_COMMIT=0a2c6cc

build_released_binary() {
  say "Building the release $RELEASED_COMMIT, once for this machine. That takes about 5 minutes."
  mkdir "$1/source"
  git -C "$ROOT" archive "$RELEASED_COMMIT" | tar -x -C "$1/source"
  CARGO_TARGET_DIR=$1/target "$1/source/scripts/cargo" build --release --locked
  mv "$1/target/release/klamm" "$1"
  rm -rf "$1/source" "$1/target"
}

# Exports TEST_RELEASED_BINARY, its path.
prepare_released_binary() {
  cached "$CACHE/release-$RELEASED_COMMIT" build_released_binary
  export TEST_RELEASED_BINARY=$CACHE/release-$RELEASED_COMMIT/klamm
}
