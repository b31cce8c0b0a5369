package main

import (
	"net"
	"sync"
	"time"
)

// weather is what befalls the links.
type weather struct {
	Pids  map[string]int // of the nodes that run
	Rules []rule
}

// rule applies to the bytes that flow one way. The empty name stands for all that is no node.
type rule struct {
	From, To string
	Hold     bool
	DelayMs  int
}

// link is one relayed connection.
type link struct {
	dialler, dialled string
	ends             ends // as the dialler sees them
}

// network holds back all that a rule stops, closes included, as TCP does while packets are lost.
type network struct {
	mutex   sync.Mutex
	changed sync.Cond
	links   map[*link]bool
	weather *weather

	searching  sync.Mutex
	searchedAt time.Time
}

func newNetwork() *network {
	n := &network{links: map[*link]bool{}, weather: &weather{}}
	n.changed.L = &n.mutex
	return n
}

func (n *network) change(w *weather) {
	n.mutex.Lock()
	n.weather = w
	n.changed.Broadcast()
	n.mutex.Unlock()
	n.findDiallers()
}

func (n *network) add(l *link) {
	n.mutex.Lock()
	n.links[l] = true
	n.mutex.Unlock()
	n.findDiallers()
}

// findDiallers names the near end of every link so far, if any rule could need that. A search is
// slow, so one serves all callers that were waiting when it began, and no bytes wait for it.
func (n *network) findDiallers() {
	asked := time.Now()
	n.searching.Lock()
	defer n.searching.Unlock()
	n.mutex.Lock()
	w := n.weather
	n.mutex.Unlock()
	if len(w.Rules) == 0 || n.searchedAt.After(asked) {
		return
	}
	n.searchedAt = time.Now()
	found := owners(w.Pids)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for l := range n.links {
		if node, isNode := found[l.ends]; isNode {
			l.dialler = node
		}
	}
	n.changed.Broadcast()
}

func (n *network) remove(l *link) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	delete(n.links, l)
}

// awaitPassage returns when bytes may flow to the dialled node, or else back from it.
func (n *network) awaitPassage(l *link, outbound bool) {
	n.mutex.Lock()
	r := n.ruleFor(l, outbound)
	for ; r.Hold; r = n.ruleFor(l, outbound) {
		n.changed.Wait()
	}
	n.mutex.Unlock()
	time.Sleep(time.Duration(r.DelayMs) * time.Millisecond)
}

func (n *network) ruleFor(l *link, outbound bool) (merged rule) {
	from, to := l.dialler, l.dialled
	if !outbound {
		from, to = to, from
	}
	for _, r := range n.weather.Rules {
		if r.From == from && r.To == to {
			merged.Hold = merged.Hold || r.Hold
			merged.DelayMs += r.DelayMs
		}
	}
	return merged
}

func (n *network) serve(listener net.Listener, node, target string) {
	for {
		near, err := listener.Accept()
		must(err)
		go n.relay(near, node, target)
	}
}

func (n *network) relay(near net.Conn, node, target string) {
	l := &link{dialled: node, ends: ends{portOf(near.RemoteAddr()), portOf(near.LocalAddr())}}
	n.add(l)
	defer n.remove(l)
	defer near.Close()
	n.awaitPassage(l, true)
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var running sync.WaitGroup
	running.Go(func() { n.forward(l, true, near, far) })
	running.Go(func() { n.forward(l, false, far, near) })
	running.Wait()
}

func (n *network) forward(l *link, outbound bool, from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		size, err := from.Read(buffer)
		n.awaitPassage(l, outbound)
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
