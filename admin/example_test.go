package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/admin"
	"klamm/daemon"
	"klamm/daemon/client"
)

// Create a topic, and read back where it is.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster, stop := sandbox(ctx)
	defer stop()

	_, err := admin.CreateTopic(ctx, cluster, "orders", admin.CreateOptions{
		Assignment: [][]int32{{0, 1}, {1, 0}}, Configs: map[string]string{"min.insync.replicas": "2"},
	})
	check(err)
	described, err := admin.DescribeTopics(ctx, cluster, admin.Selection{Topic: "orders"}, admin.DescribeOptions{})
	check(err)
	for _, partition := range described.Topics[0].Partitions {
		fmt.Println("partition", partition.Index, "is led by broker", partition.Leader)
	}

	// Errors match the code that a broker would answer with.
	_, err = admin.CreateTopic(ctx, cluster, "orders", admin.CreateOptions{Partitions: 1, ReplicationFactor: 1})
	fmt.Println("exists already:", errors.Is(err, kerr.TopicAlreadyExists))
	// Output:
	// partition 0 is led by broker 0
	// partition 1 is led by broker 1
	// exists already: true
}

// Ask before restarting a broker. An answer of no is not an error.
func ExampleSafeToStop() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster, stop := sandbox(ctx)
	defer stop()

	_, err := admin.CreateTopic(ctx, cluster, "orders", admin.CreateOptions{Assignment: [][]int32{{1}}})
	check(err)
	safety, err := admin.SafeToStop(ctx, cluster, 1, admin.SafeToStopOptions{})
	check(err)
	fmt.Println("safe:", safety.Safe, "because of", safety.AtRisk[0].Partition)
	// Output: safe: false because of orders-0
}

// sandbox runs two brokers in this process. A real program would give client.Connect the address of its cluster.
func sandbox(ctx context.Context) (cluster *client.Cluster, stop func()) {
	dir, err := os.MkdirTemp("", "klamm-example-")
	check(err)
	running, cancel := context.WithCancel(ctx)
	ready, ended := make(chan []string, 1), make(chan error, 1)
	go func() {
		ended <- daemon.RunSandbox(running, daemon.SandboxOptions{Brokers: 2, Dir: dir, Ready: func(servers []string, _ string) { ready <- servers }})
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
