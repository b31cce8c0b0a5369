package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ends are the two ports of a connection on loopback.
type ends struct{ local, remote uint16 }

// owners names the node that each TCP connection belongs to. Every node dials a peer at the same
// advertised address, so only the kernel can say which of them a connection comes from.
func owners(pids map[string]int) map[ends]string {
	sockets := map[string]string{}
	for node, pid := range pids {
		descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		must(err)
		for _, descriptor := range descriptors {
			if name, err := os.Readlink(descriptor); err == nil {
				sockets[name] = node
			}
		}
	}

	owned := map[ends]string{}
	for _, protocol := range []string{"tcp", "tcp6"} { // Java dials IPv4 from IPv6 sockets.
		table, err := os.ReadFile("/proc/net/" + protocol)
		if protocol == "tcp6" && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		must(err)
		for row := range strings.Lines(string(table)) {
			columns := strings.Fields(row)
			if node, found := sockets["socket:["+columns[9]+"]"]; found {
				owned[ends{parsePort(columns[1]), parsePort(columns[2])}] = node
			}
		}
	}
	return owned
}

func parsePort(address string) uint16 {
	_, digits, _ := strings.Cut(address, ":")
	port, err := strconv.ParseUint(digits, 16, 16)
	must(err)
	return uint16(port)
}
