package reassign_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"klamm/admin"
	"klamm/daemon"
	"klamm/daemon/client"
	"klamm/reassign"
)

// Empty a broker: plan, start the moves under a throttle, and wait for them.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster, stop := sandbox(ctx)
	defer stop()
	_, err := admin.CreateTopic(ctx, cluster, "orders", admin.CreateOptions{Assignment: [][]int32{{0}, {1}}})
	check(err)

	proposal, err := reassign.Generate(ctx, cluster, reassign.GenerateOptions{Drain: []int32{1}})
	check(err)
	execution, err := reassign.Execute(ctx, cluster, proposal.Changes, reassign.ExecuteOptions{Throttle: reassign.Throttle{BytesPerSecond: 50_000_000}})
	check(err)
	verification, err := reassign.Await(ctx, cluster, execution, nil)
	check(err)
	for _, moved := range verification.Partitions {
		fmt.Println("job", execution.Job, "put", moved.Partition, "on", moved.Replicas)
	}
	// Output: job 1 put orders-1 on [0]
}

// Read Kafka's reassignment file. The error lists every fault.
func ExampleReadPlan() {
	plan, err := reassign.ReadPlan(strings.NewReader(`{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[2,1]}]}`))
	check(err)
	fmt.Println(plan.Partitions[0].Partition, plan.Partitions[0].Replicas)
	// Output: orders-0 [2 1]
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
