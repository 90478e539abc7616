package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oxideccm/oxide-ccm/internal/config"
)

func validateCommand() *cobra.Command {
	var path string
	command := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check a cloud config, with no network and no credentials",
		Long: "Checks a cloud config as the controller does at its start, and lists its gates. It reads no OXIDE_* variable and\n" +
			"none of the files that the config names, so it runs anywhere, such as in CI. It exits with 1 if the config is invalid.",
		Args: cobra.MaximumNArgs(1),
		Run: func(command *cobra.Command, args []string) {
			if (path == "") == (len(args) == 0) {
				exitWith(errors.New("name one file to check, as an argument or with --cloud-config"))
			}
			path = cmp.Or(path, strings.Join(args, ""))
			cfg, err := config.Validate(path)
			if err != nil {
				exitWith(err)
			}
			text := path + " is valid.\n"
			if len(cfg.NodeInit.Gates) == 0 {
				text += "It has no gate.\n"
			}
			for _, gate := range cfg.NodeInit.Gates {
				text += fmt.Sprintf("Gate %s selects %s.\n", gate.Name, cmp.Or(gate.Selector.String(), "every Node"))
			}
			if _, err := io.WriteString(command.OutOrStdout(), text); err != nil {
				exitWith(err)
			}
		},
	}
	command.Flags().StringVar(&path, "cloud-config", "", "Path of the cloud config, in place of FILE.")
	return command
}
