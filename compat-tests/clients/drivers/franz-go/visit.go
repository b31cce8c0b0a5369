package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func visitAll() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fields := strings.Split(lines.Text(), "\t")
		if value, err := visit(fields[0], fields[1], fields[2], fields[3:]); err != nil {
			fmt.Println("refused", strings.ReplaceAll(err.Error(), "\n", " "))
		} else {
			fmt.Println("read", value)
		}
	}
}

func visit(address, topic, value string, settings []string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	options := append(loginOptions(settings), seeds(address))

	producer := must(kgo.NewClient(options...))
	defer producer.Close()
	// A produce would try a refused login again until the time is up.
	if err := producer.Ping(ctx); err != nil {
		return "", err
	}
	record := &kgo.Record{Topic: topic, Value: []byte(value)}
	if err := producer.ProduceSync(ctx, record).FirstErr(); err != nil {
		return "", err
	}

	options = append(options, kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic))
	consumer := must(kgo.NewClient(options...))
	defer consumer.Close()
	fetches := consumer.PollRecords(ctx, 1)
	if err := fetches.Err(); err != nil {
		return "", err
	}
	return string(fetches.Records()[0].Value), nil
}

// loginOptions translates librdkafka's settings.
func loginOptions(settings []string) (options []kgo.Opt) {
	given := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		given[name] = value
	}
	user, secret := given["sasl.username"], given["sasl.password"]
	switch given["sasl.mechanism"] {
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: user, Pass: secret}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: secret}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: secret}.AsSha512Mechanism()))
	case "OAUTHBEARER":
		options = append(options, kgo.SASL(oauth.Auth{Token: secret}.AsMechanism()))
	}
	if authority := given["ssl.ca.location"]; authority != "" {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(authority)))
		if key := given["ssl.key.location"]; key != "" {
			pair := must(tls.LoadX509KeyPair(given["ssl.certificate.location"], key))
			config.Certificates = []tls.Certificate{pair}
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	return options
}
