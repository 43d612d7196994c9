package config

import (
	"fmt"
	"math"
	"syscall"
)

// Descriptors divides the process's limit on open files, so that connections cannot take those that logs need.
// What no field claims is for files that are open only briefly, and for connections to ZooKeeper and other brokers.
type Descriptors struct {
	Logs            int // kept open between uses
	Connections     int // accepted by the listeners
	HTTPConnections int
}

// SharedBy returns the part of each of several brokers that run in one process.
func (d Descriptors) SharedBy(brokers int) Descriptors {
	return Descriptors{Logs: max(d.Logs/brokers, 1), Connections: max(d.Connections/brokers, 1), HTTPConnections: max(d.HTTPConnections/brokers, 1)}
}

func readDescriptors() (Descriptors, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return Descriptors{}, fmt.Errorf("read the limit on open files: %w", err)
	}
	return divideDescriptors(int(min(limit.Cur, math.MaxInt32))), nil
}

func divideDescriptors(limit int) Descriptors {
	const logsMax, spareMin = 1 << 16, 64
	logs, spare := min(limit/2, logsMax), max(limit/8, min(limit/4, spareMin))
	return Descriptors{Logs: logs, Connections: limit - logs - spare, HTTPConnections: max(spare/8, 1)}
}
