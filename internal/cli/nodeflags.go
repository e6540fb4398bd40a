package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// nodePatchFlags writes changes as kubectl label and kubectl taint do. The server checks the keys and values.
type nodePatchFlags struct {
	searchv1alpha1.NodePatchSpec
	selector, clusterSelector             string
	all, cordon, uncordon                 bool
	labels, annotations, taints, capacity []string
}

func (f *nodePatchFlags) add(cmd *cobra.Command) {
	fs := cmd.Flags()
	fs.StringVarP(&f.selector, "selector", "l", "", "Pick the nodes by label.")
	fs.BoolVar(&f.all, "all", false, "Pick every node.")
	fs.StringSliceVar(&f.TargetCluster.ClusterNames, "cluster", nil, "Only in these clusters.")
	fs.StringSliceVar(&f.TargetCluster.Exclude, "exclude-cluster", nil, "Not in these clusters.")
	fs.StringVar(&f.clusterSelector, "cluster-selector", "", "Only in the clusters with these labels.")
	fs.StringVar(&f.Scope, "scope", "", "The scope to write through. The default is the current context's, or all.")
	fs.Int32Var(&f.MaxNodes, "max-nodes", 100, "Change nothing if more nodes than this are picked.")
	fs.StringArrayVar(&f.labels, "label", nil, "KEY=VALUE sets a label, and KEY- removes it.")
	fs.StringArrayVar(&f.annotations, "annotation", nil, "KEY=VALUE sets an annotation, and KEY- removes it.")
	fs.StringArrayVar(&f.taints, "taint", nil, "KEY[=VALUE]:EFFECT sets a taint, and KEY[:EFFECT]- removes it.")
	fs.StringArrayVar(&f.capacity, "capacity", nil, "NAME=NUMBER sets an extended resource, and NAME- removes it.")
	fs.BoolVar(&f.cordon, "cordon", false, "Mark the nodes unschedulable.")
	fs.BoolVar(&f.uncordon, "uncordon", false, "Mark the nodes schedulable.")
	cmd.MarkFlagsMutuallyExclusive("cordon", "uncordon")
	cmd.MarkFlagsMutuallyExclusive("selector", "all")
}

func (f *nodePatchFlags) spec(cmd *cobra.Command, args []string) (searchv1alpha1.NodePatchSpec, error) {
	spec := f.NodePatchSpec
	// A shell variable that is not set must not widen the patch to the whole fleet.
	for _, name := range []string{"selector", "cluster", "exclude-cluster", "cluster-selector", "scope"} {
		if flag := cmd.Flag(name); flag.Changed && strings.Trim(flag.Value.String(), `[]" `) == "" {
			return spec, fmt.Errorf("--%s is empty", name)
		}
	}
	if (f.selector != "" || f.all) == (len(args) > 0) {
		return spec, errors.New("pick the nodes in one way: by -l, by --all, or as NODE@CLUSTER")
	}
	if spec.MaxNodes < 1 {
		return spec, errors.New("--max-nodes must be at least 1")
	}
	for _, arg := range args {
		name, cluster, _ := strings.Cut(strings.TrimPrefix(arg, "node/"), "@")
		if cluster == "" {
			return spec, fmt.Errorf("%q does not say which cluster it is in: write it as NODE@CLUSTER", arg)
		}
		spec.Nodes = append(spec.Nodes, searchv1alpha1.NodeReference{Cluster: cluster, Name: name})
	}
	var errs [5]error
	if len(args) == 0 {
		spec.NodeSelector, errs[0] = report.ParseLabelSelector(f.selector)
	}
	if f.clusterSelector != "" {
		spec.TargetCluster.LabelSelector, errs[1] = report.ParseLabelSelector(f.clusterSelector)
	}
	verbatim := func(value string) string { return value }
	spec.Labels, errs[2] = parseChanges("--label", f.labels, verbatim)
	spec.Annotations, errs[3] = parseChanges("--annotation", f.annotations, verbatim)
	spec.Capacity, errs[4] = parseChanges("--capacity", f.capacity, intstr.FromString)
	for _, text := range f.taints {
		text, removal := strings.CutSuffix(text, "-")
		keyValue, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(keyValue, "=")
		if removal {
			key, value = "-"+key, ""
		}
		spec.Taints = append(spec.Taints, searchv1alpha1.NodeTaint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	if f.cordon || f.uncordon {
		spec.Unschedulable = &f.cordon
	}
	return spec, errors.Join(errs[:]...)
}

func parseChanges[V any](flag string, texts []string, convert func(string) V) (map[string]V, error) {
	changes := map[string]V{}
	for _, text := range texts {
		key, written, sets := strings.Cut(text, "=")
		var value V
		if removed, removal := strings.CutSuffix(key, "-"); !sets && removal {
			key = "-" + removed
		} else if !sets || strings.HasPrefix(key, "-") {
			return nil, fmt.Errorf("%s %q: write KEY=VALUE to set, or KEY- to remove", flag, text)
		} else {
			value = convert(written)
		}
		if _, twice := changes[key]; twice {
			return nil, fmt.Errorf("%s names %s twice", flag, strings.TrimPrefix(key, "-"))
		}
		changes[key] = value
	}
	return changes, nil
}
