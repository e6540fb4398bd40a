package kubeconfig

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Listed is one context, before anything is known of the cluster behind it.
type Listed struct {
	Name, Server string
	// File is the one that has the context.
	File string
	// Given and Labels are from the settings.
	Given  string
	Labels map[string]string
	// IsFleet is set if it leads to a Fleetlens.
	IsFleet bool
	// Connect reads the files that the context names. A credential plugin runs only with the first request.
	Connect func() (*rest.Config, error)
}

// List returns every context of a kubeconfig, with those that merging its files would lose, and the files that it has
// looked for. Without a path, kubectl's rules find them. The settings name and label the contexts, but pick none.
func List(path string, settings *Settings) (contexts []Listed, files []string, _ error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = path, nil, false
	policy, err := pluginPolicy()
	if err != nil {
		return nil, nil, err
	}
	s := &Source{options: Options{Settings: settings}, rules: rules}
	if err := s.load(); err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Contexts)) {
		context := s.config.Contexts[name]
		listed := Listed{
			Name: name, File: context.LocationOfOrigin, Given: s.given[name], IsFleet: s.isFleet(name),
			Labels: settings.addLabels(nil, name, cmp.Or(s.given[name], shortName(name))),
			Connect: func() (*rest.Config, error) {
				conn, err := connect(s.config.DeepCopy(), name, policy) // client-go writes to the plugin's entry
				if err != nil {
					return nil, err
				}
				return conn.config, nil
			},
		}
		if cluster := s.config.Clusters[context.Cluster]; cluster != nil {
			listed.Server, listed.File = cluster.Server, cmp.Or(listed.File, cluster.LocationOfOrigin)
		}
		contexts = append(contexts, listed)
	}
	return contexts, rules.GetLoadingPrecedence(), nil
}

// Spellings returns a name in the letters of a DNS label: first only the cluster's part, if a tool has generated the
// name, and then all of it. Either may be empty, or too long.
func Spellings(name string) (short, whole string) { return shortName(name), label(name) }
