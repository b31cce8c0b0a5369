package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ends are the two ports of a connection on loopback.
type ends struct{ local, remote uint16 }

// connectionsOf lists a process's TCP connections. Every node dials a peer at the same advertised
// address, so only the kernel can say which of them a connection comes from.
func connectionsOf(pid int) map[ends]bool {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	must(err)
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		if name, err := os.Readlink(descriptor); err == nil {
			open[name] = true
		}
	}

	owned := map[ends]bool{}
	for _, protocol := range []string{"tcp", "tcp6"} { // Java dials IPv4 from IPv6 sockets.
		table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, protocol))
		if err != nil { // The process has ended, or the machine has no IPv6.
			continue
		}
		for row := range strings.Lines(string(table)) {
			columns := strings.Fields(row)
			if local, remote, inode := columns[1], columns[2], columns[9]; open["socket:["+inode+"]"] {
				owned[ends{parsePort(local), parsePort(remote)}] = true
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
