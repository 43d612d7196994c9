package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

// addCompletionCommand adds cobra's own, which left alone answers an unknown shell with its
// help and exit code 0: an installer would save that as the script.
func (a *app) addCompletionCommand(root *cobra.Command) {
	root.SetOut(a.Stdout) // the command keeps the writer that it finds now
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		if command.Name() == "completion" {
			command.Args, command.Example = cobra.ArbitraryArgs, "  source <(klamm completion bash)"
			command.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
		}
	}
}

// complete offers a flag's choices to the shell.
func complete(command *cobra.Command, flag string, choices ...string) {
	// This fails only for a flag that does not exist or has its choices already.
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
