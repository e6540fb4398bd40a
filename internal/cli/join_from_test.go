package cli

import (
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestJoinFromRefusesFlagsWithoutEffect(t *testing.T) {
	for line, want := range map[string]string{
		"":                                         "accepts 1 arg",
		"a --member-context a --prune":             "--prune needs --from",
		"--from argocd --agent":                    "--agent needs --image",
		"--from flux":                              "must be one of kubeconfig, argocd",
		"--from=":                                  "--from is empty",
		"--from argocd --prune --include=":         "--include is empty",
		"--from argocd --prune --from-selector=":   "--from-selector is empty",
		"--from argocd --from-selector a=b=c":      "--from-selector: ",
		"--from argocd prod":                       "pick entries with --include",
		"--from argocd --member-context a":         "--member-context is for one cluster",
		"--from argocd --endpoint https://a.test":  "--endpoint is for one cluster",
		"--from argocd --writes Some":              "must be Any, Named or None",
		"--from kubeconfig --from-context a":       "--from-context is only for --from argocd",
		"--from clusterprofile":                    "needs --from-namespace",
		"--from karmada --from-namespace a":        "--from-namespace is only for",
		"--from clusterprofile --allow-command sh": "--allow-command is only for --from argocd, cluster-api",
	} {
		cmd := NewCommand(genericiooptions.NewTestIOStreamsDiscard())
		cmd.SetArgs(strings.Fields("join --kubeconfig " + t.TempDir() + "/none " + line))
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("join %s: got %v, want %q", line, err, want)
		}
	}
}
