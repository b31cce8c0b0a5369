// Relay forwards TCP connections to the nodes of a local cluster, and can hold up or slow each link.
//
// Each argument is NODE=HOST:PORT. For each, the relay prints the address at which it listens in
// that one's place. Each input line is then a JSON object that replaces the weather, and is answered
// with a line once it holds. The relay ends with its input.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("relay: ")
	n := newNetwork()
	for _, argument := range os.Args[1:] {
		node, target, found := strings.Cut(argument, "=")
		if !found {
			log.Fatalf("%q is not NODE=HOST:PORT", argument)
		}
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		must(err)
		fmt.Println(listener.Addr())
		go n.serve(listener, node, target)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		var w weather
		must(json.Unmarshal(lines.Bytes(), &w))
		n.change(&w)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
