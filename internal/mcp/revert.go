package mcp

import (
	"context"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/cli/shell"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// howToRevert gives a command that reaches no more clusters than the call has. It quotes no object.
func (c *call) howToRevert(ctx context.Context, f filters) string {
	if !c.canRevert {
		return "fleetlens revert cannot undo any of these, since their earlier values are not on record. drift shows what other clusters have."
	}
	words, needs := slices.Concat([]string{"fleetlens", "revert", "ID"}, c.options.Flags), "its ID"
	if c.options.LacksFlags {
		needs += " and their connection flags"
	}
	if named := c.fleet.ContextScope; named != "" {
		if isReadOnly, _ := c.isReadOnly(ctx, named); isReadOnly { // if that is not known, revert will say
			words = append(slices.DeleteFunc(words, func(word string) bool { return strings.HasPrefix(word, "--context=") }), "--context=CONTEXT")
			needs += ", and a CONTEXT of the host that is not read-only"
		}
	}
	if c.scope != fleetv1alpha1.ScopeView || c.within != nil { // revert has no --scope
		f.Clusters = c.searched
	}
	for _, flag := range [][2]string{
		{"--cluster", strings.Join(f.Clusters, ",")}, {"--cluster-selector", f.ClusterSelector}, {"--namespace", strings.Join(f.Namespaces, ",")},
	} {
		if flag[1] != "" {
			words = append(words, flag[0]+"="+flag[1])
		}
	}
	command := shell.Command(words...)
	if len(command) > c.cellBytes() || visible(command) != command { // a part of it would do something else
		return "Ask about fewer clusters and namespaces for the command that undoes a change."
	}
	return "To undo a change, the user can run this with " + needs + ". It previews and asks first:\n" + command
}
