package cli

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"klamm/cmd/internal/render"
)

// printChange writes the result of a change. Scripts read Kafka's lines from stdout, so what explains them goes to stderr.
func (a *app) printChange(view render.View, warnings []string) error {
	err := a.print(view)
	if a.format == render.Text && view.Details != nil {
		err = both(err, render.Print(a.Stderr, render.View{Text: view.Details}, render.Text, isTerminal(a.Stderr)))
	}
	for _, warning := range warnings {
		a.say("Warning: %s.", strings.TrimSuffix(warning, "."))
	}
	return err
}

// confirm asks whether to go on. The wait for the answer has no timeout.
func (a *app) confirm(ctx context.Context) (bool, error) {
	fmt.Fprintln(a.Stderr, "Are you sure? (y/n)")
	answered := make(chan bool, 1)
	go func() { // a read of standard input cannot be interrupted; the process ends without it
		lines := bufio.NewScanner(a.Stdin)
		answered <- lines.Scan() && slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(lines.Text())))
	}()
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case sure := <-answered:
		return sure, nil
	}
}
