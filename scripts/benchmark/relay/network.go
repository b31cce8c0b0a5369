package main

import (
	"net"
	"sync"
)

// victim is a node that is cut off, and its process.
type victim struct {
	node string
	pid  int
}

// link is one relayed connection.
type link struct {
	node string // the node that was dialled
	ends ends   // as the dialler sees them
	held bool
}

// crosses tells whether exactly one end is the victim's. A host with a dead link still reaches itself.
func (l *link) crosses(v victim, owned map[ends]bool) bool {
	return (l.node == v.node) != owned[l.ends]
}

// network holds back all that crosses a cut, closes included, as TCP does while packets are lost.
type network struct {
	mutex    sync.Mutex
	released sync.Cond
	links    map[*link]bool
	victim   *victim
}

func newNetwork() *network {
	n := &network{links: map[*link]bool{}}
	n.released.L = &n.mutex
	return n
}

func (n *network) cut(v victim) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.victim = &v
	owned := connectionsOf(v.pid)
	for l := range n.links {
		l.held = l.crosses(v, owned)
	}
}

func (n *network) restore() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.victim = nil
	for l := range n.links {
		l.held = false
	}
	n.released.Broadcast()
}

func (n *network) add(l *link) {
	n.mutex.Lock()
	n.links[l] = true
	v := n.victim
	n.mutex.Unlock()
	if v == nil {
		return
	}
	crosses := l.crosses(*v, connectionsOf(v.pid)) // too slow to hold up other links for
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.victim == v {
		l.held = crosses
	}
}

func (n *network) remove(l *link) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	delete(n.links, l)
}

func (n *network) awaitPassage(l *link) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for l.held {
		n.released.Wait()
	}
}

func (n *network) serve(listener net.Listener, node, target string) {
	for {
		near, err := listener.Accept()
		must(err)
		go n.relay(near, node, target)
	}
}

func (n *network) relay(near net.Conn, node, target string) {
	l := &link{node: node, ends: ends{portOf(near.RemoteAddr()), portOf(near.LocalAddr())}}
	n.add(l)
	defer n.remove(l)
	defer near.Close()
	n.awaitPassage(l)
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var running sync.WaitGroup
	running.Go(func() { n.forward(l, near, far) })
	running.Go(func() { n.forward(l, far, near) })
	running.Wait()
}

func (n *network) forward(l *link, from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		size, err := from.Read(buffer)
		n.awaitPassage(l)
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:size]); err != nil {
			return
		}
	}
}

func portOf(address net.Addr) uint16 {
	return address.(*net.TCPAddr).AddrPort().Port()
}
