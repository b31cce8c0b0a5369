// Runs franz-go's registry client. serializers.py describes the lines that it reads and prints.
//
// The package leaves the payload to its caller, so this gets that from the test, and hands it back.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

type request struct {
	Format         sr.SchemaType      `json:"format"`
	Topic          string             `json:"topic"`
	Reference      sr.SchemaReference `json:"reference"`
	CustomerSchema string             `json:"customer_schema"`
	OrderSchema    string             `json:"order_schema"`
	Payload        []byte             `json:"payload"`
	Record         []byte             `json:"record"`
}

var header sr.ConfluentHeader

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func serialize(ctx context.Context, client *sr.Client, r request) []byte {
	customer := must(client.CreateSchema(ctx, r.Reference.Subject, sr.Schema{Schema: r.CustomerSchema, Type: r.Format}))
	r.Reference.Version = customer.Version
	schema := sr.Schema{Schema: r.OrderSchema, Type: r.Format, References: []sr.SchemaReference{r.Reference}}
	order := must(client.CreateSchema(ctx, r.Topic+"-value", schema))
	if found := must(client.LookupSchema(ctx, order.Subject, schema)); found.ID != order.ID {
		log.Fatalf("the schema has the ids %d and %d", order.ID, found.ID)
	}
	if verdict := must(client.CheckCompatibility(ctx, order.Subject, -1, schema)); !verdict.Is {
		log.Fatalf("the schema is incompatible with itself: %v", verdict.Messages)
	}
	var indexes []int
	if r.Format == sr.TypeProtobuf {
		indexes = []int{0}
	}
	return append(must(header.AppendEncode(nil, order.ID, indexes)), r.Payload...)
}

// Returns the payload, and the texts of the schema's references and of the schema.
func deserialize(ctx context.Context, client *sr.Client, r request) (any, error) {
	id, payload, err := header.DecodeID(r.Record)
	if err != nil {
		return nil, err
	}
	schema := must(client.SchemaByID(ctx, id))
	if schema.Type != r.Format {
		return nil, fmt.Errorf("schema %d is %v", id, schema.Type)
	}
	if schema.Type == sr.TypeProtobuf {
		_, payload, err = header.DecodeIndex(payload, 8)
	}
	var texts []string
	for _, reference := range schema.References {
		texts = append(texts, must(client.SchemaByVersion(ctx, reference.Subject, reference.Version)).Schema.Schema)
	}
	return map[string]any{"payload": payload, "schemas": append(texts, schema.Schema)}, err
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for input.More() {
		var r request
		must(0, input.Decode(&r))
		client := must(sr.NewClient(sr.URLs(strings.Split(os.Args[1], ",")...)))
		if r.Record == nil {
			must(0, output.Encode(serialize(context.Background(), client, r)))
		} else {
			must(0, output.Encode(must(deserialize(context.Background(), client, r))))
		}
	}
}
