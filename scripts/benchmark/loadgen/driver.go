package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"time"
)

// driver is a client in another language, in a process of its own. It reads lines of the form
// "COMMAND RECORDS MILLIS", answers each with a number, and ends with its input.
//
//	produce     sends that many records, or for that long, and answers how many were acknowledged
//	consume     reads that many with a new consumer, from offset 0, and answers their values' bytes
//	disconnect  closes that consumer, and answers 0
type driver struct {
	*application
	commands io.Writer
	answers  *bufio.Reader
}

func startDriver(a *application) *driver {
	process := exec.Command(a.driverScript, a.client, a.nodes[0], a.topic, fmt.Sprint(a.partitions), fmt.Sprint(a.valueBytes))
	process.Stderr = os.Stderr
	commands, err := process.StdinPipe()
	must(err)
	answers, err := process.StdoutPipe()
	must(err)
	must(process.Start())
	a.driverPids = append(a.driverPids, process.Process.Pid)
	d := &driver{a, commands, bufio.NewReader(answers)}
	d.produce(1, patience)
	return d
}

func (d *driver) produce(records int64, limit time.Duration) {
	d.acked.Add(d.ask("produce", records, limit))
}

func (d *driver) consume(records int64) (valueBytes int64, disconnect func()) {
	return d.ask("consume", records, 0), func() { d.ask("disconnect", 0, 0) }
}

func (d *driver) ask(command string, records int64, limit time.Duration) (answer int64) {
	_, err := fmt.Fprintln(d.commands, command, records, limit.Milliseconds())
	if err == nil {
		_, err = fmt.Fscanln(d.answers, &answer)
	}
	if err != nil {
		log.Fatalf("the %s driver did not answer %q: %v", d.client, command, err)
	}
	return answer
}
