package client

import (
	"context"
	"errors"

	"klamm/daemon/internal/zkroute"
)

// ZooKeeperShell reads and writes znodes with the commands of ZooKeeper's own shell. It checks nothing of what it writes.
type ZooKeeperShell struct{ shell *zkroute.Shell }

// OpenZooKeeperShell connects to options.ZooKeeper, which need not hold a cluster.
func OpenZooKeeperShell(ctx context.Context, options Options) (*ZooKeeperShell, error) {
	settings, err := options.settings()
	if err != nil {
		return nil, err
	}
	shell, err := zkroute.OpenShell(ctx, options.ZooKeeper, settings)
	if err != nil {
		return nil, err
	}
	return &ZooKeeperShell{shell}, nil
}

// Run takes a command such as "ls", "/brokers/ids", and returns the lines that it prints.
func (s *ZooKeeperShell) Run(ctx context.Context, words ...string) ([]string, error) {
	if len(words) == 0 {
		return nil, errors.New("give a command, such as ls /")
	}
	return s.shell.Run(ctx, words)
}

// Close ends the session.
func (s *ZooKeeperShell) Close() { s.shell.Close() }
