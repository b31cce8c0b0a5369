# shellcheck shell=bash
# Prepares Node.js, which runs the KafkaJS test client.

prepare_node() {
  need node nodejs
  need npm npm
}
