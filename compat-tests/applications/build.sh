# shellcheck shell=bash
# Builds each application into the cache, under a hash of its sources.

APPS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/lib/common.sh
source "$APPS/../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/go.sh
source "$ROOT/scripts/lib/go.sh"
# shellcheck source=scripts/lib/java.sh
source "$ROOT/scripts/lib/java.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"

# prepare_jvm FOLDER: sets APP_JARS, the class path that its pom.xml gives, and the array JVM.
prepare_jvm() {
  prepare_java
  local jars options
  jars=$CACHE/$1-jars-$(cache_key <"$APPS/$1/pom.xml")
  cached "$jars" fetch_jars "$APPS/$1/pom.xml"
  APP_JARS="$jars/*"
  read -ra options <<<"${APP_JVM:--Xmx300M -XX:+UseSerialGC -XX:TieredStopAtLevel=1}"
  JVM=("$JAVA" "${options[@]}" -XX:-UsePerfData
    -Dorg.slf4j.simpleLogger.defaultLogLevel="${LOG_LEVEL:-warn}"
    -Dorg.slf4j.simpleLogger.showDateTime=true
    -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS)
}

# build_java FOLDER DIR
build_java() {
  say "Building the application in $1/"
  "${JAVA}c" -proc:none -parameters -Xlint:all,-path -Werror -cp "$APP_JARS" -d "$2" \
    "$APPS/$1"/*.java
}

# prepare_java_app FOLDER: the same, and JVM ends in a class path that has the folder's classes.
prepare_java_app() {
  prepare_jvm "$1"
  local built
  built=$CACHE/$1-app-$(cat "$APPS/$1"/*.java - <<<"$APP_JARS" | cache_key)
  cached "$built" build_java "$1"
  JVM+=(-cp "$built:$APP_JARS")
}

unpack_rsyslog() {
  install_packages libestr0 libfastjson4 liblognorm5 librdkafka1
  unpack_packages rsyslog rsyslog-kafka "$1"
}

build_franz_go_pipeline() {
  say "Building the franz-go pipeline"
  (cd "$APPS/franz-go" && go build -buildvcs=false -o "$1/pipeline" .)
}

# prepare_app NAME: sets the array APP to the command that runs it.
# shellcheck disable=SC2034 # The caller reads APP.
prepare_app() {
  local built
  case $1 in
    streams)
      prepare_java_app streams
      APP=("${JVM[@]}" Sales)
      ;;
    flink)
      prepare_java_app flink
      APP=("${JVM[@]}" -Xmx600M "--add-opens=java.base/java."{lang,util}"=ALL-UNNAMED" Count)
      ;;
    spring)
      prepare_java_app spring
      APP=("${JVM[@]}" Orders)
      ;;
    rsyslog)
      built=$CACHE/rsyslog
      cached "$built" unpack_rsyslog
      APP=("$built/usr/sbin/rsyslogd" -n -iNONE -M "$built"/usr/lib/*/rsyslog -f)
      ;;
    connect-distributed)
      prepare_jvm connect
      APP=("${JVM[@]}" -cp "$APP_JARS" org.apache.kafka.connect.cli.ConnectDistributed)
      ;;
    connect-mirror-maker)
      prepare_jvm connect
      APP=("${JVM[@]}" -cp "$APP_JARS" org.apache.kafka.connect.mirror.MirrorMaker)
      ;;
    confluent-kafka)
      prepare_python
      APP=(python3 "$APPS/pipeline.py")
      ;;
    franz-go)
      prepare_go
      built=$CACHE/franz-go-pipeline-$(cat "$APPS"/franz-go/{*.go,go.mod,go.sum} | cache_key)
      cached "$built" build_franz_go_pipeline
      APP=("$built/pipeline")
      ;;
    *) die "unknown application: $1" ;;
  esac
}
