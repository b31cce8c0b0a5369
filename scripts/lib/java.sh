# shellcheck shell=bash
# Prepares a JDK and the jars of the pinned Apache Kafka release.

# fetch_jars POM [MAVEN_OPTION] DIR
fetch_jars() {
  need mvn maven
  say "Fetching the jars of ${1#"$ROOT/"} from Maven Central"
  # Kafka 3 brings a logger of its own, which would silence slf4j-simple.
  mvn -q -B -f "$1" "${@:2:$#-2}" -DoutputDirectory="${*: -1}" -DexcludeArtifactIds=slf4j-reload4j \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
}

# Sets JAVA (from JAVA_HOME if that is set) and KAFKA_JARS, a class path. KAFKA_RELEASE names another
# release than the pinned one.
prepare_java() {
  [ -n "${JAVA_HOME:-}" ] || need javac default-jdk-headless
  local jars
  jars=$CACHE/kafka-$(cache_key <"$ROOT/scripts/lib/kafka-pom.xml")${KAFKA_RELEASE:+-$KAFKA_RELEASE}
  cached "$jars" fetch_jars "$ROOT/scripts/lib/kafka-pom.xml" ${KAFKA_RELEASE:+"-Dkafka.version=$KAFKA_RELEASE"}
  export JAVA=${JAVA_HOME:+$JAVA_HOME/bin/}java KAFKA_JARS="$jars/*"
}
