package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/onboard"
	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/cli/shell"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func newGrantsCommand(streams genericiooptions.IOStreams) *cobra.Command {
	a, complete, output := &administrator{planner: newPlanner(streams)}, &completeness{}, ""
	formats := []string{"table", "wide", "json", "yaml", "csv"}
	cmd := &cobra.Command{
		Use:   "grants [NAME]",
		Short: "List who has which role in which members",
		Long: `List what fleetlens grant and join --grant have made, by both of its halves, on the host and in each member.

A member that a grant by selector picks, and has not reached yet, is NotReached. Bindings that were made in other ways,
the chart's among them, are not listed.`,
		Example: `  fleetlens grants

  # One user or group, with a line for each member
  fleetlens grants sre -o wide`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(formats, output) {
				return fmt.Errorf("-o must be one of %s, not %q", strings.Join(formats, ", "), output)
			}
			holdings, err := a.holdings(cmd.Context(), complete)
			if err != nil {
				return err
			}
			holdings = slices.DeleteFunc(holdings, func(h onboard.Holding) bool { return len(args) > 0 && h.Subject != args[0] })
			if len(holdings) == 0 && (output == "table" || output == "wide") {
				fmt.Fprintln(a.ErrOut, "No grants found")
				return complete.verdict(nil)
			}
			err = grantsTable(holdings, output == "table").Print(a.Out, a.ErrOut, output, false)
			a.explainStates(holdings)
			a.adviseOnUnreached(holdings)
			return complete.verdict(err)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "table", "One of "+strings.Join(formats, ", ")+".")
	complete.addCompletenessFlag(cmd.Flags())
	a.addMemberFlags(cmd)
	a.widenMemberContext(cmd)
	a.Namespace = nil
	return a.bindHost(cmd)
}

func (a *administrator) holdings(ctx context.Context, complete *completeness) ([]onboard.Holding, error) {
	host, err := a.host()
	if err != nil {
		return nil, err
	}
	picked, err := a.pick(ctx, false)
	if err != nil {
		return nil, err
	}
	reach, err := a.reach()
	if err != nil {
		return nil, err
	}
	reach.Using = func(_, _ string) {} // nothing is written with them
	halves := make([]onboard.MemberGrants, len(picked))
	errs := onboard.InEach(len(picked), func(i int) error {
		_, err := reach.Member(ctx, picked[i], func(member *onboard.Target) (err error) {
			halves[i], err = member.Grants(ctx, picked[i])
			return err
		})
		return err
	})
	clusters, inMembers := []fleetv1alpha1.Cluster{}, map[string]onboard.MemberGrants{}
	for i, cluster := range picked {
		if clusters = append(clusters, *cluster); errs[i] == nil {
			inMembers[cluster.Name] = halves[i]
			continue
		}
		complete.Partial()
		a.warn(fmt.Sprintf("the grants in %s are not checked: %s", cluster.Name, strings.ReplaceAll(errs[i].Error(), "\n", ". ")))
	}
	return host.Holdings(ctx, clusters, inMembers)
}

// grantsTable has a line for each holding or, if it is merged, for those that differ only in their member.
func grantsTable(holdings []onboard.Holding, isMerged bool) *report.Report {
	header, rows := []string{"subject", "kind", "role", "namespace", "selector", "state", "clusters"}, [][]string{}
	for _, h := range holdings {
		kind, namespace := "User", cmp.Or(h.Namespace, "(all)")
		if h.Group {
			kind = "Group"
		}
		if h.Role == "" {
			namespace = "(unknown)"
		}
		row := []string{h.Subject, kind, cmp.Or(h.Role, "(unknown)"), namespace, h.Selector, string(h.State)}
		switch at := slices.IndexFunc(rows, func(other []string) bool { return slices.Equal(other[:len(row)], row) }); {
		case !isMerged:
			rows = append(rows, append(row, h.Cluster, strings.Join(h.Scopes, ",")))
		case at < 0:
			rows = append(rows, append(row, h.Cluster))
		default:
			rows[at][len(row)] += "," + h.Cluster
		}
	}
	if !isMerged {
		header = append(header[:len(header)-1], "cluster", "scopes")
	}
	return report.NewTable(header, rows, append([]onboard.Holding{}, holdings...))
}

func (a *administrator) explainStates(holdings []onboard.Holding) {
	said := map[string]bool{"": true}
	for _, h := range holdings {
		if !said[h.Reason] {
			said[h.Reason] = true
			a.warn(h.Reason)
		}
	}
}

// adviseOnUnreached prints the command that finishes each grant by selector. Of one that was taken back in part, it cannot
// know which way it is to go.
func (a *administrator) adviseOnUnreached(holdings []onboard.Holding) {
	var commands []string
	for _, h := range holdings {
		if h.Selector == "" || !h.WasRevoked && !slices.Contains([]onboard.GrantState{onboard.NotReached, onboard.HostOnly, onboard.MemberOnly}, h.State) {
			continue
		}
		words := []string{"fleetlens", "grant", h.Subject, "--role", h.Role, "--cluster-selector", h.Selector, "-A"}
		if h.Namespace != "" {
			words = append(words[:len(words)-1], "-n", h.Namespace)
		}
		if h.Group {
			words = append(words, "--group")
		}
		revoke := shell.Command(slices.Concat([]string{"fleetlens", "revoke"}, words[2:])...)
		if len(h.WantedScopes) > 0 {
			words = append(words, "--scope", strings.Join(h.WantedScopes, ","))
		}
		wasRevoked := slices.ContainsFunc(holdings, func(other onboard.Holding) bool {
			return other.WasRevoked && other.Subject == h.Subject && other.Group == h.Group && other.Role == h.Role && other.Namespace == h.Namespace && other.Selector == h.Selector
		})
		if command := shell.Command(words...); !slices.Contains(commands, command) {
			commands = append(commands, command)
			if wasRevoked {
				a.say(a.ErrOut, "This grant was taken back in part. To take all of it back: %s", revoke)
				a.say(a.ErrOut, "To give it to every member that it picks: %s", command)
			} else {
				a.say(a.ErrOut, "To reach the rest: %s", command)
			}
		}
	}
}
