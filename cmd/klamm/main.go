// Klamm is a Kafka-compatible broker coordinated by ZooKeeper, and the commands that operate it.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"klamm/cmd/internal/cli"
)

// version is set by the linker: -ldflags "-X main.version=1.2.3".
var version = "dev"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for an orderly stop; a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	// SIGHUP only ever asks, since a closing terminal may send it twice. Listening for it would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP) // for the life of the process
	}
	os.Exit(cli.Run(ctx, cli.Process{
		Args: os.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv, Environ: os.Environ, Version: version,
	}))
}
