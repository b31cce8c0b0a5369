# shellcheck shell=bash
# Checks for Go, which builds the franz-go test client. Debian's own is too old for it.

prepare_go() {
  have go || die "missing: Go 1.26 or later. Install it from https://go.dev/dl"
}
