package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/console"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// shellLineBytesMax is above what ZooKeeper stores in a znode by default.
const shellLineBytesMax = 4 << 20

func zooKeeperShellCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "zookeeper-shell HOST:PORT[/CHROOT] [-zk-tls-config-file FILE] [COMMAND...]",
		Short: "Read and write znodes",
		Long: `Run one command of ZooKeeper's shell, or else one for each line of input:
ls, get, stat, getAcl, create, set, delete or deleteall.`,
		Example:            `  klamm zookeeper-shell localhost:2181 ls /brokers/ids`,
		Args:               cobra.ArbitraryArgs,
		DisableFlagParsing: true, // The flags after the address are the commands' own.
		RunE: func(command *cobra.Command, args []string) error {
			if answered, err := helpOrVersion(command, args); answered {
				return err
			}
			if len(args) > 1 && args[0] == "-server" {
				args = args[1:]
			}
			if len(args) == 0 || args[0] == "" || args[0][0] == '-' {
				return exitError{errors.New("give ZooKeeper's address first, as host:port"), exitUsage}
			}
			t, words := &target{app: a}, args[1:]
			if len(words) > 1 && strings.TrimLeft(words[0], "-") == "zk-tls-config-file" {
				t.zooKeeperConfig, words = words[1], words[2:]
			}
			options, err := t.optionsFor(namedCluster{ZooKeeper: args[0]})
			if err != nil {
				return err
			}
			shell, err := client.OpenZooKeeperShell(command.Context(), options)
			if err != nil {
				return err
			}
			defer shell.Close()
			if err := a.print(render.ShellGreeting(args[0], len(words) == 0)); err != nil {
				return err
			}
			if len(words) > 0 {
				return a.runInShell(command.Context(), shell, words)
			}
			return a.runInputInShell(command.Context(), shell)
		},
	}
}

func (a *app) runInShell(ctx context.Context, shell *client.ZooKeeperShell, words []string) error {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	lines, err := shell.Run(ctx, words...)
	return both(err, a.print(render.Lines(lines)))
}

var shellWord = regexp.MustCompile(`"([^"]*)"(?:\s|$)|'([^']*)'(?:\s|$)|(\S+)`)

// runInputInShell carries on after a command that fails, as ZooKeeper's does, but does not then exit 0.
func (a *app) runInputInShell(ctx context.Context, shell *client.ZooKeeperShell) error {
	input, failures := bufio.NewScanner(console.ReadUntil(ctx, a.Stdin)), 0
	for input.Buffer(nil, shellLineBytesMax); input.Scan(); {
		var words []string
		for _, word := range shellWord.FindAllStringSubmatch(input.Text(), -1) {
			words = append(words, word[1]+word[2]+word[3])
		}
		if len(words) == 0 {
			continue
		} else if words[0] == "quit" {
			break
		}
		if err := a.runInShell(ctx, shell, words); err != nil {
			failures++
			a.say("Error: %v", faultsOf(err)[0])
		}
	}
	if failures > 0 {
		return both(input.Err(), fmt.Errorf("%d of the commands failed", failures))
	}
	return input.Err()
}
