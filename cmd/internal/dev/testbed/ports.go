package testbed

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below every system's ephemeral range, so no client socket takes a stopped broker's port.
const (
	portFirst = 10_000
	portLimit = 20_000
)

// claims keeps the sockets that mark our ports open until the process ends.
var claims struct {
	sync.Mutex
	sockets []net.PacketConn
}

// ReservePorts returns the first of count consecutive free TCP ports on loopback.
//
// They stay reserved while nothing listens on them, also against testbeds in other processes: each is claimed by
// binding the UDP port of the same number, which the kernel releases when this process ends.
func ReservePorts(count int) (int, error) {
	claims.Lock()
	defer claims.Unlock()
	for range 1000 {
		first := portFirst + rand.IntN(portLimit-portFirst-count)
		claimed := 0
		for claimed < count && claim(first+claimed) {
			claimed++
		}
		if claimed == count {
			return first, nil
		}
	}
	return 0, errors.New("found no free port on loopback")
}

// ReserveAddress is ReservePorts for one port, as host:port.
func ReserveAddress() (string, error) {
	port, err := ReservePorts(1)
	return Loopback(port), err
}

// Loopback returns the address of a port on this machine.
func Loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

func claim(port int) bool {
	socket, err := net.ListenPacket("udp", Loopback(port))
	if err != nil {
		return false
	}
	claims.sockets = append(claims.sockets, socket)
	// Dial rather than listen: a child forked while we listened would hold the port until its exec.
	connection, err := net.Dial("tcp", Loopback(port))
	if err == nil {
		_ = connection.Close() // The port is taken either way.
	}
	return err != nil
}
