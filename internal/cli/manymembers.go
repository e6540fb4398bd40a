package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/onboard"
	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// administrator is what the commands share that act in several members: picking them, and finding a way to each.
type administrator struct {
	*planner
	names           []string
	clusterSelector string
	allClusters     bool

	// mu keeps apart the lines that are printed for different members.
	mu sync.Mutex
}

// bindPicking follows the planner's own flags, one of which it widens.
func (a *administrator) bindPicking(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&a.clusterSelector, "cluster-selector", "", "The members with these labels, such as env=prod.")
	flags.BoolVar(&a.allClusters, "all-clusters", false, "Every member that the fleet has now.")
	a.widenMemberContext(cmd)
}

func (a *administrator) widenMemberContext(cmd *cobra.Command) {
	flag := cmd.Flags().Lookup("member-context")
	flag.Value = (*contextList)(&a.memberContext)
	flag.Usage = "Contexts that reach members directly, each as CONTEXT or MEMBER=CONTEXT. By default, yours are searched for each member that refuses you through the fleet."
}

// contextList is a string flag that may be repeated, which is the same as to list the values with commas.
type contextList string

func (l *contextList) String() string { return string(*l) }
func (l *contextList) Type() string   { return "string" }
func (l *contextList) Set(text string) error {
	*l = contextList(strings.TrimPrefix(string(*l)+","+text, ","))
	return nil
}

// checkPicking takes the name of the flag or the argument that names members. It writes the selector in its usual form.
func (a *administrator) checkPicking(byName string) error {
	ways := slices.DeleteFunc([]bool{len(a.names) > 0, strings.TrimSpace(a.clusterSelector) != "", a.allClusters}, func(isUsed bool) bool { return !isUsed })
	if len(ways) != 1 || slices.Contains(a.names, "") {
		return fmt.Errorf("pass either %s, or --cluster-selector, or --all-clusters", byName)
	}
	selector, err := labels.Parse(a.clusterSelector)
	if err != nil {
		return fmt.Errorf("--cluster-selector: %w", err)
	}
	a.clusterSelector = selector.String()
	return nil
}

// pick returns the Clusters that the flags pick, by name. With mayHaveLeft, one that is named and has gone has only its name.
func (a *administrator) pick(ctx context.Context, mayHaveLeft bool, more ...string) (clusters []*fleetv1alpha1.Cluster, _ error) {
	fleet, err := a.fleet()
	if err != nil {
		return nil, err
	}
	api, names := fleet.FleetV1alpha1().Clusters(), slices.Concat(a.names, more)
	if len(a.names) == 0 {
		list, err := api.List(ctx, metav1.ListOptions{LabelSelector: a.clusterSelector})
		if err != nil {
			return nil, fmt.Errorf("host: %w", err)
		}
		for i := range list.Items {
			clusters = append(clusters, &list.Items[i])
		}
	}
	for _, name := range names {
		if slices.ContainsFunc(clusters, func(c *fleetv1alpha1.Cluster) bool { return c.Name == name }) {
			continue
		}
		cluster, err := api.Get(ctx, name, metav1.GetOptions{})
		if mayHaveLeft && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
			cluster = &fleetv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		} else if err != nil {
			return nil, fmt.Errorf("host: %w", err)
		}
		clusters = append(clusters, cluster)
	}
	if len(clusters) == 0 && a.allClusters {
		return nil, errors.New("the fleet has no members")
	}
	return clusters, nil
}

// reach returns the ways to the members, from --member-context or else from all of the user's contexts.
func (a *administrator) reach() (*onboard.Reach, error) {
	root, _, err := a.root()
	if err != nil {
		return nil, err
	}
	r := &onboard.Reach{
		ThroughFleet: func(member string) *rest.Config { return report.ScopeConfig(root, member) },
		Contexts:     map[string]*rest.Config{}, Named: map[string]string{}, Prefer: a.hasMemberContext(),
		Using: func(member, context string) { a.say(a.ErrOut, "Using your context %s for %s", context, member) },
	}
	if r.Host, err = onboard.NewHost(root); err != nil {
		return nil, err
	}
	loaded, err := a.memberClient("").ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, fmt.Errorf("the member's kubeconfig: %w", err)
	}
	given := strings.Split(a.memberContext, ",")
	if loaded.Contexts[a.memberContext] != nil { // a context's own name may have a comma or an equals sign
		given = []string{a.memberContext}
	}
	if a.memberContext == "" && (a.memberKubeconfig == "" || len(a.names) != 1) {
		for name := range loaded.Contexts {
			if config, err := a.memberConfig(name); err == nil { // one that is broken, or a fleet's, is no way to a member
				r.Contexts[name] = config
			}
		}
		return r, nil
	}
	for _, text := range given {
		member, context, isPair := strings.Cut(text, "=")
		if !isPair || loaded.Contexts[text] != nil {
			member, context = "", text
		}
		if member == "" && len(a.names) == 1 && len(given) == 1 {
			member = a.names[0]
		}
		if r.Contexts[context], err = a.memberConfig(context); err != nil {
			return nil, err
		} else if member != "" {
			r.Named[member] = context
		}
	}
	return r, nil
}

func (a *administrator) say(out io.Writer, format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	fmt.Fprintln(out, report.Plain(fmt.Sprintf(format, args...)))
}
