package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"klamm/admin"
	"klamm/daemon"
	"klamm/daemon/client"
	"klamm/inspect"
)

// Ask a running broker for its log directories, and check a partition's files.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster, stop := sandbox(ctx)
	defer stop()
	_, err := admin.CreateTopic(ctx, cluster, "orders", admin.CreateOptions{Partitions: 1, ReplicationFactor: 1})
	check(err)

	report, err := inspect.LogDirs(ctx, cluster, inspect.LogDirsOptions{Topics: []string{"orders"}})
	check(err)
	dir := report.Brokers[0].LogDirs[0]
	fmt.Println("broker", report.Brokers[0].Broker, "holds", dir.Replicas[0].Partition)

	// Verify reads the files, so it runs on the broker's machine. The broker need not be running.
	verification, err := inspect.Verify(ctx, filepath.Join(dir.Path, "orders-0"), nil)
	check(err)
	fmt.Println(len(verification.Findings), "findings")
	// Output:
	// broker 0 holds orders-0
	// 0 findings
}

// sandbox runs a broker in this process. A real program would give client.Connect the address of its cluster.
func sandbox(ctx context.Context) (cluster *client.Cluster, stop func()) {
	dir, err := os.MkdirTemp("", "klamm-example-")
	check(err)
	running, cancel := context.WithCancel(ctx)
	ready, ended := make(chan []string, 1), make(chan error, 1)
	go func() {
		ended <- daemon.RunSandbox(running, daemon.SandboxOptions{Brokers: 1, Dir: dir, Ready: func(servers []string, _ string) { ready <- servers }})
	}()
	select {
	case servers := <-ready:
		cluster, err = client.Connect(ctx, client.Options{BootstrapServers: servers})
	case err = <-ended:
	}
	check(err)
	return cluster, func() {
		cluster.Close()
		cancel()
		check(errors.Join(<-ended, os.RemoveAll(dir)))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
