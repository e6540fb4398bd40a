package cli

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// A shell has no use for an error, and its user waits for each completion.
const (
	completionTimeout = 5 * time.Second
	// completionWait leaves time to offer what the other members have, when one is silent.
	completionWait = 1500 * time.Millisecond
)

// completeFlags sets the completion of those of the flags that a command has, and that have none yet.
func completeFlags(cmd *cobra.Command, completions map[string]cobra.CompletionFunc) {
	for flag, complete := range completions {
		_ = cmd.RegisterFlagCompletionFunc(flag, complete)
	}
}

// offer returns the choices that start with what is typed. A name from a cluster must not steer the shell.
func offer(choices []string, typed string) ([]string, cobra.ShellCompDirective) {
	choices = slices.DeleteFunc(choices, func(c string) bool { return !strings.HasPrefix(c, typed) || report.Plain(c) != c })
	return slices.Compact(slices.Sorted(slices.Values(choices))), cobra.ShellCompDirectiveNoFileComp
}

// inList completes the last item of a list with commas.
func inList(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		earlier := typed[:strings.LastIndex(typed, ",")+1]
		choices, directive := complete(cmd, args, typed[len(earlier):])
		for i := range choices {
			choices[i] = earlier + choices[i]
		}
		return choices, directive
	}
}

func (c *client) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := c.ToRawKubeConfigLoader().RawConfig()
	return offer(slices.Collect(maps.Keys(config.Contexts)), typed)
}

// completeMembers offers a host's members.
func (c *client) completeMembers(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	return offer(c.memberNames(ctx), typed)
}

func (c *client) memberNames(ctx context.Context) (names []string) {
	members, _ := c.listMembers(ctx)
	for _, m := range members {
		names = append(names, m.Name)
	}
	return names
}

// choices asks the fleet that a command would use, in silence.
func (r *reader) choices(cmd *cobra.Command, typed string, ask func(context.Context) []string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	cmd.SetContext(ctx)
	r.ErrOut, r.options.Wait, *r.Timeout = io.Discard, completionWait, completionTimeout.String()
	var found []string
	_ = r.connect(cmd, func(ctx context.Context) error {
		found = ask(ctx)
		return nil
	})
	return offer(found, typed)
}

func (r *reader) completeClusters(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return r.choices(cmd, typed, func(ctx context.Context) (names []string) {
		if r.local == nil {
			return r.memberNames(ctx)
		}
		for _, m := range r.local.Fleet.Members() {
			names = append(names, m.Name)
		}
		return names
	})
}

// completeKinds offers resources by their plural names, and with their groups once a dot is typed.
func (r *reader) completeKinds(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return r.choices(cmd, typed, func(context.Context) (kinds []string) {
		root, where, err := r.rootAndPlace()
		if err != nil {
			return nil
		}
		client, err := discovery.NewDiscoveryClientForConfig(report.ScopeConfig(root, cmp.Or(flagValue(cmd, "scope"), where.scope, fleetv1alpha1.ScopeView)))
		if err != nil {
			return nil
		}
		lists, _ := client.ServerPreferredResources()
		for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, lists) {
			version, _ := schema.ParseGroupVersion(list.GroupVersion)
			for _, resource := range list.APIResources {
				if strings.Contains(typed, ".") {
					resource.Name = version.WithResource(resource.Name).GroupResource().String()
				}
				kinds = append(kinds, resource.Name)
			}
		}
		return kinds
	})
}

// completeObject completes the argument KIND/NAME, with @CLUSTER if qualified is set.
func (r *reader) completeObject(qualified bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		kind, name, named := strings.Cut(typed, "/")
		switch {
		case len(args) > 0:
			return nil, cobra.ShellCompDirectiveNoFileComp
		case !named:
			kinds, directive := inList(r.completeKinds)(cmd, args, typed)
			return kinds, directive | cobra.ShellCompDirectiveNoSpace
		}
		return r.choices(cmd, typed, func(ctx context.Context) (names []string) {
			for _, row := range r.objectsLike(ctx, cmd, kind, name) {
				if qualified {
					row.Name += "@" + row.Cluster
				}
				names = append(names, kind+"/"+row.Name)
			}
			return names
		})
	}
}

func (r *reader) objectsLike(ctx context.Context, cmd *cobra.Command, kind, typed string) []searchv1alpha1.Row {
	root, where, err := r.rootAndPlace()
	if err != nil {
		return nil
	}
	fleet, err := versioned.NewForConfig(root)
	if err != nil {
		return nil
	}
	typed, _, _ = strings.Cut(typed, "@")
	spec := searchv1alpha1.QuerySpec{Scope: cmp.Or(flagValue(cmd, "scope"), where.scope), At: where.at, Kinds: strings.Split(kind, ","), Text: typed, Limit: 10_000}
	spec.Namespaces = strings.FieldsFunc(flagValue(cmd, "namespace"), func(c rune) bool { return strings.ContainsRune("[,]", c) })
	reply, err := fleet.SearchV1alpha1().Queries().Create(ctx, &searchv1alpha1.Query{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return nil
	}
	return reply.Status.Rows
}

func flagValue(cmd *cobra.Command, name string) string {
	if f := cmd.Flags().Lookup(name); f != nil {
		return f.Value.String()
	}
	return ""
}
