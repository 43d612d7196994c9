package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

const ensembleSize = 3

// zooKeeper is one server of the ensemble.
type zooKeeper struct {
	*testbed.Process
	name                    host
	dir                     string
	clientAddress           string
	quorumPort, electorPort int
}

// newEnsemble prepares servers that know each other only by the addresses of proxies.
func (w *world) newEnsemble() error {
	for id := range ensembleSize {
		first, err := testbed.ReservePorts(3)
		if err != nil {
			return err
		}
		name := fmt.Sprint("zookeeper-", id)
		w.ensemble = append(w.ensemble, &zooKeeper{
			name: host(name), dir: filepath.Join(w.Dir, name), clientAddress: testbed.Loopback(first), quorumPort: first + 1, electorPort: first + 2,
		})
	}
	for id, server := range w.ensemble {
		if err := w.configure(id, server); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) configure(id int, server *zooKeeper) error {
	_, clientPort, _ := strings.Cut(server.clientAddress, ":")
	settings := testbed.Settings{
		"dataDir": server.dir, "clientPortAddress": "127.0.0.1", "clientPort": clientPort, "maxClientCnxns": "0", "admin.enableServer": "false",
		"tickTime": "250", "initLimit": "20", "syncLimit": "8",
		"forceSync": "no", // no fault takes these servers' page cache
	}
	for peerID, peer := range w.ensemble {
		quorum, elector := testbed.Loopback(peer.quorumPort), testbed.Loopback(peer.electorPort)
		if peer != server {
			for _, address := range []*string{&quorum, &elector} {
				door, err := w.door(direction{server.name, peer.name}, *address)
				if err != nil {
					return err
				}
				*address = door.address
			}
		}
		settings[fmt.Sprint("server.", peerID+1)] = quorum + strings.TrimPrefix(elector, "127.0.0.1")
	}
	return errors.Join(
		os.MkdirAll(server.dir, 0o755),
		os.WriteFile(filepath.Join(server.dir, "myid"), []byte(strconv.Itoa(id+1)), 0o644),
		settings.WriteFile(filepath.Join(server.dir, "zoo.cfg")))
}

func (z *zooKeeper) start() (err error) {
	command := testbed.ZooKeeperJava("org.apache.zookeeper.server.quorum.QuorumPeerMain", filepath.Join(z.dir, "zoo.cfg"))
	z.Process, err = testbed.StartLogged(command, z.dir+".out")
	return err
}

// mode is "leader", "follower", or empty while the server does not serve.
func (z *zooKeeper) mode() string {
	socket, err := net.DialTimeout("tcp", z.clientAddress, time.Second)
	if err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	closeOn(ctx, socket)
	if _, err := io.WriteString(socket, "srvr"); err != nil {
		return ""
	}
	status, err := io.ReadAll(socket)
	if _, mode, serves := strings.Cut(string(status), "Mode: "); serves && err == nil {
		return strings.Fields(mode)[0]
	}
	return ""
}

func (w *world) awaitEnsemble(ctx context.Context) (leader *zooKeeper, err error) {
	err = testbed.Until(ctx, func() error {
		leader = nil
		for _, server := range w.ensemble {
			switch server.mode() {
			case "":
				return fmt.Errorf("%s does not serve", server.name)
			case "leader":
				leader = server
			}
		}
		if leader == nil {
			return errors.New("the ensemble has no leader")
		}
		return nil
	})
	return leader, err
}
