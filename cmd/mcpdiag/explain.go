package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

func newExplain() *cobra.Command {
	var markdown bool
	cmd := &cobra.Command{
		Use:       "explain [KIND]",
		Short:     "Say what a finding means and how to cure it",
		Example:   "  mcpdiag explain\n  mcpdiag explain stale-read",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: kindNames(),
		RunE: func(cmd *cobra.Command, args []string) error {
			return new(output).write(cmd, func(w io.Writer, t *report.Terminal) error {
				switch {
				case markdown:
					fmt.Fprint(w, report.Manual())
				case len(args) == 0:
					var rows [][]string
					for _, e := range analyzer.Explanations() {
						rows = append(rows, []string{string(e.Kind), e.Title})
					}
					t.Table(rows)
				default:
					e, ok := analyzer.Explain(analyzer.Kind(args[0]))
					if !ok {
						return fmt.Errorf("%s: no such kind; mcpdiag explain lists them", args[0])
					}
					t.Explanation(e)
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print every kind as the manual's page")
	return cmd
}
